"""scikit-learn estimators whose `fit` runs a checked job."""

from vericlust.estimators.kmeans import KMeans
from vericlust.estimators.meanshift import EncryptedMeanShift

__all__ = ["EncryptedMeanShift", "KMeans"]
