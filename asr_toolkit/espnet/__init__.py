"""Converting the RNN models and language models of ESPnet1."""
