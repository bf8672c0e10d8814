"""The named data sets, or generated stand-ins of their shapes, and data of any other shape."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]


class Dataset(NamedTuple):
    name: str
    rows: Matrix

    def start(self, k: int) -> Matrix:
        """k random rows, the same in every run."""
        return self.rows[np.random.default_rng(0).choice(len(self.rows), k, replace=False)]


def blobs(rows: int, columns: int) -> Dataset:
    """Forty unit Gaussians of uneven size, which overlap in few columns and part in many."""
    random = np.random.default_rng([rows, columns])
    centers = random.normal(scale=4 / columns**0.35, size=(40, columns))
    values = random.standard_normal((rows, columns))
    values += centers[random.choice(40, rows, p=random.dirichlet(np.full(40, 2.0)))]
    return Dataset(f"blobs {rows:,} x {columns}", values)


def islands(rows: int, columns: int) -> Dataset:
    """Ten unit Gaussians, so far apart that float32 cannot tell centers within one apart."""
    random = np.random.default_rng([rows, columns])
    values = random.standard_normal((rows, columns))
    values += random.normal(scale=300, size=(10, columns))[random.integers(10, size=rows)]
    return Dataset(f"islands {rows:,} x {columns}", values)


def noise(rows: int, columns: int) -> Dataset:
    """One Gaussian: no structure for a bound to exploit."""
    values = np.random.default_rng([rows, columns]).standard_normal((rows, columns))
    return Dataset(f"noise {rows:,} x {columns}", values)


@cache
def letter(data: Path | None) -> Dataset:
    def read(path: Path) -> Matrix:
        return np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(1, 17))

    real = _read("Letter", data, ["letter-recognition.csv"], read)
    return real or Dataset("Letter stand-in", np.rint(blobs(20_000, 16).rows + 8))


@cache
def usps(data: Path | None) -> Dataset:
    real = _read("USPS", data, ["usps-train.npz", "usps-test.npz"], _read_npz)
    return real or Dataset("USPS stand-in", np.tanh(blobs(9_298, 24).rows @ _mixing(24, 256)))


@cache
def lidar(data: Path | None) -> Dataset:
    real = _read("LiDAR", data, ["lidar-isprs-csite4.npz"], _read_npz)
    return real or Dataset("LiDAR stand-in", _terrain(518_056))


def wordnet(data: Path | None) -> Dataset:
    return _single(_read("WordNet", data, ["wordnet.npy"], np.load) or embeddings(100_000, 384))


def mbert(data: Path | None) -> Dataset:
    return _single(_read("mBERT", data, ["mbert.npy"], np.load) or embeddings(100_000, 768))


def embeddings(rows: int, columns: int) -> Dataset:
    """Unit rows whose variance falls off slowly by direction, in many clusters that overlap."""
    random = np.random.default_rng([rows, columns])
    latent = min(columns, 256)
    topics = random.standard_normal((rows // 50, latent), np.float32)
    values = random.standard_normal((rows, latent), np.float32)
    values += 0.7 * topics[random.integers(len(topics), size=rows)]
    spectrum = np.arange(8, 8 + latent)[:, None] ** -0.5
    values = values @ (spectrum * _mixing(latent, columns)).astype(np.float32)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    return Dataset(f"generated embeddings {rows:,} x {columns:,}", values)


def jittered(dataset: Dataset, rows: int) -> Dataset:
    """Unit rows in float32, repeated with a little noise until they are so many."""
    random, base = np.random.default_rng(0), dataset.rows
    values = np.empty((rows, base.shape[1]), np.float32)
    for begin in range(0, rows, len(base)):
        part = values[begin : begin + len(base)]
        part[:] = base[: len(part)] + 0.01 * random.standard_normal(part.shape, np.float32)
        part /= np.linalg.norm(part, axis=1, keepdims=True)
    return Dataset(dataset.name, values)


def _single(dataset: Dataset) -> Dataset:
    return Dataset(dataset.name, dataset.rows.astype(np.float32, copy=False))


def _read(
    name: str, data: Path | None, files: list[str], read: Callable[[Path], Matrix]
) -> Dataset | None:
    if data is None or not all((data / file).exists() for file in files):
        return None
    return Dataset(name, np.concatenate([read(data / file) for file in files]))


def _read_npz(path: Path) -> Matrix:
    with np.load(path) as archive:
        return np.asarray(archive["X"], np.float64)


def _mixing(inputs: int, outputs: int) -> Matrix:
    return np.random.default_rng(0).normal(scale=inputs**-0.5, size=(inputs, outputs))


def _terrain(points: int) -> Matrix:
    """Rolling ground in UTM meters, in scan order."""
    random = np.random.default_rng(0)
    east, north = np.sort(random.uniform(0, 700, points)), random.uniform(0, 500, points)
    height = 300 + 20 * np.sin(east / 90) * np.cos(north / 70) + random.exponential(4, points)
    return np.column_stack([east + 513_000, north + 5_403_000, height])
