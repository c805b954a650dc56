"""The files of models and language models, and how tensors are stored in them."""
