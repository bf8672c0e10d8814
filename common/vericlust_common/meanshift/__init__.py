"""The vocabulary and numerics of encrypted mean-shift jobs."""
