"""The latest queries, and their listing."""
