"""What the transports over TLS, HTTPS, QUIC and gRPC have in common."""
