"""Normalisation, tokenizers and the dictionary."""
