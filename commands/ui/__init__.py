"""`corepy ui`: the report's page, live and with controls."""
