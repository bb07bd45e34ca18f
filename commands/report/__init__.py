"""`corepy report`: from the journals to look-ups, and from those to findings."""
