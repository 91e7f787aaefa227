"""What the Winograd kernel and its caller agree on. It stands apart, since the kernel is slow to import."""

LANES = 32  # channels that the kernel takes at a time
