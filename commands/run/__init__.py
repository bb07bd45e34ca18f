"""`corepy run`: a program with corepy as its resolver."""
