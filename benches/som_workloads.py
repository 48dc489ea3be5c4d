"""Seeded SOM workloads, a textbook batch SOM, and map quality computed without the library."""

import gzip
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import skimage.data
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse import csr_matrix
from skimage.color import rgb2lab
from sklearn.datasets import load_digits

Array = NDArray[np.floating]
Indices = NDArray[np.integer]
EPOCHS = 10
SIGMA_END = 0.5


@dataclass(frozen=True)
class Workload:
    """Shuffled float32 rows and the shape of the map to train on them."""

    name: str
    X: Array
    shape: tuple[int, int]

    @property
    def sigma(self) -> tuple[float, float]:
        return max(self.shape) / 4, SIGMA_END

    @property
    def grid(self) -> Indices:
        return np.indices(self.shape).reshape(2, -1).T

    def start(self) -> Array:
        """A sheet over two standard deviations of the first two principal axes."""
        X = self.X[:50_000].astype(float)
        values, vectors = np.linalg.eigh(np.cov(X.T))
        axes = (vectors[:, -2:] * np.sqrt(values[-2:])).T[::-1]
        return (X.mean(0) + (self.grid / self.grid.max(0) * 4 - 2) @ axes).astype(np.float32)

    def batch_som(self, W: Array, winners: Callable[[Array, Array], Indices]) -> Array:
        """Ten Gaussian batch epochs around any winner search."""
        n, k, (rows, cols) = len(self.X), len(W), self.shape
        ones, starts = np.ones(n, np.float32), np.arange(n + 1, dtype=np.int32)
        for sigma in np.geomspace(*self.sigma, EPOCHS):
            best = winners(self.X, W)
            sums = csr_matrix((ones, best.astype(np.int32), starts), shape=(n, k)).T @ self.X
            both = np.column_stack([sums, np.bincount(best, minlength=k)])
            down, across = (
                np.exp(-0.5 * (np.subtract.outer(range(m), range(m)) / sigma) ** 2)
                for m in self.shape
            )
            both = (across @ (down @ both.reshape(rows, -1)).reshape(rows, cols, -1)).reshape(k, -1)
            W, live = W.copy(), both[:, -1] > 0
            W[live] = both[live, :-1] / both[live, -1:]
        return W

    def quality(self, W: Array) -> tuple[float, float]:
        """Quantization error, and topographic error with 8 neighbors, on the first 20,000 rows."""
        X, W = self.X[:20_000].astype(float), np.asarray(W, float).reshape(len(self.grid), -1)
        first, second = two_nearest(X, W)
        apart = np.abs(self.grid[first] - self.grid[second]).max(1) > 1
        return float(np.linalg.norm(X - W[first], axis=1).mean()), float(apart.mean())


def two_nearest(X: Array, W: Array) -> tuple[Indices, Indices]:
    """Winner and runner-up, in float64 on centered data."""
    mean = W.mean(0, dtype=float)
    centered = W - mean
    norms, step = (centered**2).sum(1), max(1, 2**18 // len(W))
    first, second = np.empty((2, len(X)), np.intp)
    for at in range(0, len(X), step):
        scores = (X[at : at + step] - mean) @ (-2 * centered.T) + norms
        first[at : at + step] = best = scores.argmin(1)
        scores[np.arange(len(scores)), best] = np.inf
        second[at : at + step] = scores.argmin(1)
    return first, second


def photos(*names: str) -> list[Array]:
    return [getattr(skimage.data, name)()[..., :3].astype(np.float32) / 255 for name in names]


def pixels(images: Sequence[Array]) -> Array:
    return np.vstack([image.reshape(-1, 3) for image in images])


def texture(images: Sequence[Array]) -> Array:
    """Eight standardized color and texture features per pixel."""
    parts = []
    for image in images:
        light, a, b = np.moveaxis(rgb2lab(image), -1, 0)
        blur = ndimage.gaussian_filter
        spread = np.sqrt(np.maximum(blur(light**2, 3) - blur(light, 3) ** 2, 0))
        slopes = blur(light, 2, order=(0, 1)), blur(light, 2, order=(1, 0))
        maps = light, a, b, blur(light, 8), spread, *slopes, ndimage.gaussian_laplace(light, 2)
        parts.append(np.stack(maps, -1).reshape(-1, 8))
    X = np.vstack(parts)
    return (X - X.mean(0)) / X.std(0)


def patches(images: Sequence[Array], side: int) -> Array:
    view = np.lib.stride_tricks.sliding_window_view
    return np.vstack(
        [view(im.mean(2), (side, side))[::2, ::2].reshape(-1, side**2) for im in images]
    )


def cytometry(n: int, d: int, seed: int) -> Array:
    """Simulated: 24 unequal populations on a lineage tree, on an arcsinh scale."""
    rng = np.random.default_rng(seed)
    means = [np.where(rng.random(d) < 0.3, 3.0, 0.0)]
    for _ in range(23):
        child, flip = means[rng.integers(len(means))].copy(), rng.choice(d, 5, replace=False)
        child[flip] = np.where(child[flip] > 1, 0.0, rng.uniform(2, 5, 5))
        means.append(child)
    parts = []
    for mean, size in zip(means, rng.multinomial(n, rng.dirichlet(np.full(24, 0.7))), strict=True):
        axes = rng.normal(size=(4, d)) * np.array([0.45, 0.3, 0.2, 0.1])[:, None]
        z = mean + rng.normal(size=(size, 4)) @ axes + 0.2 * rng.normal(size=(size, d))
        parts.append(
            np.arcsinh(np.exp(z) / 5 + 0.15 * rng.normal(size=(size, d))).astype(np.float32)
        )
    return np.vstack(parts)


def mnist() -> Array:
    """The 10,000 test digits, and each again shifted by a pixel.

    `MNIST_IMAGES` is the path of `t10k-images-idx3-ubyte.gz` (LeCun, Cortes and Burges).
    """
    raw = gzip.decompress(Path(os.environ["MNIST_IMAGES"]).read_bytes())
    images = np.frombuffer(raw, np.uint8, offset=16).reshape(-1, 28, 28) / 255
    return np.vstack([images, np.roll(images, 1, 2)]).reshape(-1, 784)


def workload(name: str, X: Array, rows: int, shape: tuple[int, int]) -> Workload:
    order = np.random.default_rng(0).permutation(len(X))[:rows]
    return Workload(name, np.ascontiguousarray(X[order], np.float32), shape)


_PHOTOS = "astronaut", "coffee", "chelsea", "rocket", "immunohistochemistry"
WORKLOADS: dict[str, Callable[[], Workload]] = {
    "digits": lambda: workload("digits", load_digits().data / 16, 1797, (10, 10)),
    "pixels": lambda: workload("pixels", pixels(photos(*_PHOTOS)), 1_000_000, (16, 16)),
    "feat8": lambda: workload("feat8", texture(photos(*_PHOTOS[:2])), 300_000, (16, 16)),
    "cyto": lambda: workload("cyto", cytometry(1_000_000, 32, 0), 1_000_000, (10, 10)),
    "mnist": lambda: workload("mnist", mnist(), 20_000, (20, 20)),
    "bigmap": lambda: workload("bigmap", patches(photos(*_PHOTOS[:3]), 4), 100_000, (64, 64)),
}
