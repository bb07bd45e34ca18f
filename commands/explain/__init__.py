"""`corepy explain`: say why a name does or does not resolve."""
