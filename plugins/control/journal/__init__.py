"""What the server saw: the latest queries, a lasting summary, and which pod sent each."""
