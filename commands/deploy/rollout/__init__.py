"""From one set of DNS pods to the next."""
