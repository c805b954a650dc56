"""Corpora on disk: Kaldi data directories, importers, audio."""
