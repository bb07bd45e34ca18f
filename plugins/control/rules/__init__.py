"""Records and faults: which queries they meet, and what they do to them."""
