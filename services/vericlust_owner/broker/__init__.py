"""The owner's side of Redis."""
