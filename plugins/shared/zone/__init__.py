"""Zones in memory: reading them, answering from them, and the plugins' common base."""
