"""`override`, `fault`, `reset` and `queries`: steer a running corepy, and watch it."""
