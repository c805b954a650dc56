"""Running a trained model over a manifest."""
