"""The vocabulary and numerics of k-means jobs."""
