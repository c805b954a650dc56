"""Back-off n-gram models, their estimation, and their ARPA files."""
