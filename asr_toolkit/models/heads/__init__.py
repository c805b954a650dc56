"""Heads: from the encoder's frames to losses, and to the scores that a search asks for."""
