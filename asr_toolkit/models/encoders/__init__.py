"""Encoders: from padded features to padded, usually shorter, sequences."""
