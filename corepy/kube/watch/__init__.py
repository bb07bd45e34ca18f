"""Keeping tables equal to the objects of any kind, from the API or from manifests."""
