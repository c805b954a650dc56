"""The training loop: workers, optimizers, snapshots, reports."""
