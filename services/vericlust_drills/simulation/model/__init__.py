"""Models of all that surrounds the owner's real scheduler, on a virtual clock."""
