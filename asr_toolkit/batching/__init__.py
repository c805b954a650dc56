"""From manifests to padded batches: the index, the batch plan, augmentation, prefetch."""
