"""What a creator asks of a pack without running it."""
