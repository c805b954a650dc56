"""Encoders: from (batch, frames, inputs), zero past each length, to usually fewer frames."""
