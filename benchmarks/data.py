"""Data for the benchmarks: generated with fixed seeds, or read from where it is installed."""

import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

from benchmarks.harness import Unavailable

REAL_DATA = Path(os.environ.get("NEARKIN_DATA", Path(__file__).parents[2] / "shared" / "data"))
FASHION_MNIST = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def real_file(name: str) -> Path:
    if not (path := REAL_DATA / name).exists():
        raise Unavailable(f"set NEARKIN_DATA to a folder that holds {name}")
    return path


def numeric_table(name: str, target: str) -> np.ndarray:
    frame = pd.read_csv(real_file(f"tables/{name}")).drop(columns=target).select_dtypes("number").dropna()
    return np.ascontiguousarray(frame, np.float64)


def fashion_mnist(part: str) -> tuple[np.ndarray, np.ndarray]:
    """Pixels as float32, and labels, of the part "train" or "t10k"."""
    if not FASHION_MNIST.exists():
        raise Unavailable("install Debian's dataset-fashion-mnist, or set FASHION_MNIST")

    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(
            gzip.decompress((FASHION_MNIST / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8, offset=header
        )

    return read("images-idx3", 16).reshape(-1, 784).astype(np.float32), read("labels-idx1", 8)


def fashion_split(queries: int) -> tuple[np.ndarray, np.ndarray]:
    return fashion_mnist("train")[0], fashion_mnist("t10k")[0][:queries]


def generate(
    shape: str, rows: int, columns: int, queries: int, dtype: type = np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """Stored rows and queries of one of several shapes."""
    random, size = np.random.default_rng(7), (rows + queries, columns)
    values = random.standard_normal(size, np.float32).astype(np.result_type(dtype, np.float32), copy=False)
    match shape:
        case "normal":
            pass
        case "uniform":
            values = random.random(size)
        case "log-normal":
            values = np.exp(values)
        case "Student-t":
            values = random.standard_t(2, size)
        case "tight clumps":
            values = (
                0.01 * values + 10 * random.standard_normal((20, columns))[random.integers(20, size=size[0])]
            )
        case "sorted along one direction":
            along = np.concatenate([np.linspace(0, 100, rows), random.uniform(0, 100, queries)])
            values += along[:, None] * random.standard_normal(columns)
        case "mostly identical":
            values[random.random(size[0]) < 0.9] = values[0]
        case "one dominant column":
            values[:, 3] *= 1e4
        case "far queries":
            values[rows:] += 100 * random.standard_normal((queries, columns))
        case "bits":
            values = values > 0
        case "categories":
            values = random.integers(8, size=size)
        case "globe":
            values = np.column_stack(
                [np.arcsin(random.uniform(-1, 1, size[0])), random.uniform(-np.pi, np.pi, size[0])]
            )
        case _:
            raise ValueError(shape)
    values = values.astype(dtype, copy=False)
    return values[:rows], values[rows:]


def documents(count: int, words: int = 50_000, length: int = 80) -> scipy.sparse.csr_matrix:
    """TF-IDF rows of texts whose words follow Zipf's law."""
    random, frequencies = np.random.default_rng(7), 1 / np.arange(3, words + 3)
    owners = np.repeat(np.arange(count), random.poisson(length, count) + 1)
    drawn = random.choice(words, len(owners), p=frequencies / frequencies.sum())
    counts = scipy.sparse.csr_matrix(
        (np.ones(len(owners), np.float32), (owners, drawn)), shape=(count, words)
    )
    counts.data *= 1 + np.log(count / (1 + np.bincount(counts.indices, minlength=words)))[counts.indices]
    return counts
