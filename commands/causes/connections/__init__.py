"""The way of a connection after the look-up: ports, endpoints, policies and routes."""
