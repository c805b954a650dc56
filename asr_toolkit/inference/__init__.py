"""Running a trained model over a manifest, or over audio."""
