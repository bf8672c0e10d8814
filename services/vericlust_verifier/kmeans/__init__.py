"""The verifier's part in a k-means job: one module for each check."""

from vericlust_verifier.kmeans.claims import check

__all__ = ["check"]
