"""Filterbank features, their statistics and their stores."""
