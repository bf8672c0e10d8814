"""Clustering on machines you do not trust."""
