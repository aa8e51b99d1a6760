"""Real sentence embeddings: all-MiniLM-L6-v2 over the docstrings of the installed Python packages.

Make them once, in a few minutes: `make bench-embeddings`.
"""

import ast
import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import sentence_model
from benchmarks.bridge import Peer, Unavailable

FILE = Path(__file__).with_suffix(".npy")
ROWS, QUERIES = 50_000, 4000


def load() -> tuple[np.ndarray, np.ndarray]:
    if not FILE.exists():
        raise Unavailable("run make bench-embeddings first")
    vectors = np.load(FILE)
    return vectors[QUERIES:], vectors[:QUERIES]


def _sentences() -> Iterator[str]:
    packages = Path(sysconfig.get_path("purelib"))
    for path in sorted(packages.rglob("*.py")):
        try:
            tree = ast.parse(path.read_bytes())
        except SyntaxError, ValueError:
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                yield from re.findall(
                    r"[A-Z][\w ,'()-]{25,120}\.", " ".join((ast.get_docstring(node) or "").split())
                )


def main() -> None:
    random, sentences = np.random.default_rng(7), sorted(set(_sentences()))
    if len(sentences) < ROWS + QUERIES:
        raise SystemExit(f"found only {len(sentences):,} sentences: install the extras `bench` and `dask`")
    # By length, so that a batch needs little padding.
    chosen = sorted((sentences[i] for i in random.permutation(len(sentences))[: ROWS + QUERIES]), key=len)
    try:
        vectors = Peer("onnxruntime", sentence_model.embed, chosen).call()
    except Unavailable as reason:
        raise SystemExit(f"onnxruntime did not run: {reason}") from None
    np.save(FILE, random.permutation(vectors))


if __name__ == "__main__":
    main()
