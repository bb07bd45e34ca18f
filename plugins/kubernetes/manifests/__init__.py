"""Manifests as the source of a store's objects."""
