"""`corepy lint`: find the faults that keep cluster names from resolving."""
