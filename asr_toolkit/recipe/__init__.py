"""What a recipe's shell asks of Python: options, paths, stage fingerprints, new recipes."""
