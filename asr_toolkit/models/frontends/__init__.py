"""Front ends: from what a model reads to the frames that its encoder takes. No torch here."""
