"""Back-off n-gram models, and their ARPA files."""
