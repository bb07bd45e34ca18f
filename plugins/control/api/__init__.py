"""The JSON API: who may call it, its routes, and its description."""
