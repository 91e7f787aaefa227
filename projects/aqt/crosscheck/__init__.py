"""What can be learned of a detector on the target without labels: whom to trust, the thresholds, and the verdict."""
