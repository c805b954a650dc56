"""Faster forms of a plain model's layers. `accelerate` is the only way in."""
