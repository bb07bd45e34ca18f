"""Manifests as a source: read YAML and JSON, and derive what a cluster would."""
