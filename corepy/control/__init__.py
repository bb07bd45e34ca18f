"""The control API as both its sides see it: what a fault is, and the client."""
