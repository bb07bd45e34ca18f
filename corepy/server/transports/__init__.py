"""Sockets and connections: UDP, TCP, and what other transports build on."""
