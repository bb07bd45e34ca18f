"""Answering from zones: the one engine of `file`, `auto`, `secondary`, `update` and backends."""
