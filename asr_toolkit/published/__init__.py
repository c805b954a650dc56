"""Published models in Hugging Face's layout, as our own. None of their code is ever run."""
