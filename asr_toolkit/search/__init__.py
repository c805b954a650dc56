"""Finding the best token sequences: beam search, CTC search, rescoring."""
