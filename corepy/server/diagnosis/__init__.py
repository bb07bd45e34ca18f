"""Queries that come from no client, and are asked to learn how a name is answered."""
