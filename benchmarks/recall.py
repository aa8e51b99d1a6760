"""Compare the search at a stated recall with approximate indexes: `python -m benchmarks.recall`."""

__lazy_modules__ = ["nearkin", "numpy", "benchmarks.data", "benchmarks.embeddings", "benchmarks.recall_sweep"]

import argparse
import json
import math
import os
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np

import benchmarks.data as data
import benchmarks.embeddings as embeddings
import benchmarks.recall_sweep as sweep
import nearkin
from benchmarks import machine
from benchmarks.bridge import Peer, Unavailable

type Curves = list[list[sweep.Point]]

OURS, AIM, QUERIES = "nearkin", 0.95, 4000
STATED = (0.85, 0.9, AIM, 0.98)
PEERS = {
    "faiss IVF fast scan": ("faiss", "faiss_fast_scan"),
    "rabitqlib IVF": ("rabitqlib", "rabitq_ivf"),
    "SymphonyQG": ("rabitqlib", "symphony_graph"),
}


def _word_vectors() -> tuple[np.ndarray, np.ndarray]:
    if not (path := Path(os.environ.get("WORD_VECTORS", ""))).is_file():
        raise Unavailable("set WORD_VECTORS to the file vocab/vectors of spaCy's en_core_web_lg")
    vectors = np.load(path)
    vectors = np.random.default_rng(7).permutation(vectors[vectors.any(axis=1)])
    return vectors[QUERIES:], vectors[:QUERIES]


def _million_rows() -> tuple[np.ndarray, np.ndarray]:
    """300 overlapping clusters in 24 directions of falling spread, turned into 128 columns, with noise."""
    random, count = np.random.default_rng(7), 1_000_000 + QUERIES
    hidden = random.standard_normal((count, 24), np.float32)
    hidden += random.standard_normal((300, 24), np.float32)[random.integers(300, size=count)]
    mixing = random.standard_normal((24, 128)) * 3 / np.sqrt(np.arange(4, 28))[:, None]
    rows = hidden @ mixing.astype(np.float32)
    rows += random.standard_normal(rows.shape, np.float32)
    return rows[QUERIES:], rows[:QUERIES]


DATA: dict[str, tuple[Callable[[], tuple[np.ndarray, np.ndarray]], str]] = {
    "Fashion-MNIST": (lambda: data.fashion_split(QUERIES), "euclidean"),
    "sentence embeddings": (lambda: embeddings.load(), "cosine"),
    "word vectors": (_word_vectors, "cosine"),
    "a million rows": (_million_rows, "euclidean"),
}


def _problem(name: str, threads: int) -> sweep.Problem:
    load, metric = DATA[name]
    X, Q = load()
    if metric == "cosine":
        X, Q = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (X, Q))
    return sweep.Problem(X, Q, nearkin.Index(X, metric).search(Q, sweep.K)[1], threads)


def _ours(problem: sweep.Problem, metric: str) -> Curves:
    def point(recall: float) -> sweep.Point:
        seconds, index = sweep.timed(
            problem, lambda: nearkin.Index(problem.X, metric, recall=recall, n_jobs=problem.threads).build()
        )
        return sweep.measure(problem, lambda queries: index.search(queries, sweep.K)[1], seconds)

    nearkin.Index(problem.X[:30_000], metric, recall=0.5).build()  # Loading the kernels is not timed.
    return [[point(recall) for recall in STATED]]


def _at_aim(curve: list[sweep.Point]) -> sweep.Point | None:
    """Where a peer's curve crosses AIM, as if it had been tuned to these very queries."""
    for low, high in pairwise([curve[0], *curve]):
        if high.recall >= AIM:
            share = (AIM - low.recall) / (high.recall - low.recall) if low.recall < AIM else 1
            times = (a ** (1 - share) * b**share for a, b in zip(low[1:], high[1:], strict=True))
            return sweep.Point(AIM if share < 1 else high.recall, *times)
    return None


def _figures(points: list[sweep.Point]) -> list[float]:
    """Seconds for a query in a batch, for one alone, and to build and answer all: the best of each."""
    each = [(p.batch_seconds, p.single_seconds, p.build_seconds + QUERIES * p.batch_seconds) for p in points]
    return [min(values) for values in zip(*each, strict=True)]


def _report(name: str, results: dict[str, Curves]) -> None:
    ours, best = results[OURS][0][STATED.index(AIM)], [math.inf] * 3
    for library, curves in results.items():
        points = [ours] if library == OURS else [point for point in map(_at_aim, curves) if point]
        if not points:
            print(f"| {name} | {library} | stays below {AIM} | | | |")
            continue
        batch, single, whole = figures = _figures(points)
        best = best if library == OURS else list(map(min, best, figures, strict=True))
        speeds = f"{1 / batch:,.0f} | {1 / single:,.0f} | {whole:.2f} s"
        print(f"| {name} | {library} | {points[0].recall:.3f} | {speeds} |")
    ratios = (f"{theirs / mine:.1f}x" for theirs, mine in zip(best, _figures([ours]), strict=True))
    print(f"| {name} | nearkin over the best peer | | {' | '.join(ratios)} |", flush=True)


def _draw(results: dict[str, dict[str, Curves]], path: str) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(2.7 * len(results), 5.4), layout="constrained")
    grid = figure.subplots(2, len(results), sharex=True, squeeze=False)
    colours = dict(zip([OURS, *PEERS], ["#0b6e4f", "#8a939b", "#d08c2e", "#5b7fc7"], strict=True))
    for column, (name, libraries) in zip(grid.T, results.items(), strict=True):
        for axes, field in zip(column, ("batch_seconds", "single_seconds"), strict=True):
            for library, curves in libraries.items():
                best = min(curves, key=lambda curve: getattr(_at_aim(curve), field, math.inf))
                speeds = [1 / getattr(point, field) for point in best]
                axes.plot(
                    [point.recall for point in best], speeds, "o-", ms=3, c=colours[library], label=library
                )
            axes.set(yscale="log", xlim=(0.84, 1))
            axes.tick_params(which="both", labelsize=8)
            axes.spines[["top", "right"]].set_visible(False)
        column[0].set_title(name, fontsize=10, loc="left")
        column[1].set_xlabel("recall reached, k = 10", fontsize=9)
    for axes, label in zip(grid[:, 0], ("in a batch", "one at a time"), strict=True):
        axes.set_ylabel(f"queries a second, {label}", fontsize=9)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)


def _peer_curves(problem: sweep.Problem, peer: str, kept: Path | None) -> Curves:
    if kept and kept.exists():
        return [[sweep.Point(*point) for point in curve] for curve in json.loads(kept.read_text())]
    library, job = PEERS[peer]
    curves = Peer(library, getattr(sweep, job), problem).call()
    if kept:
        kept.write_text(json.dumps(curves))
    return curves


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recall", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the data sets whose name holds one of these")
    parser.add_argument("--threads", type=int, default=os.process_cpu_count())
    parser.add_argument("--without", action="append", default=[], choices=PEERS, help="leave a peer out")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the peers' curves, and reuse them")
    parser.add_argument("--chart", metavar="FILE.svg")
    arguments = parser.parse_args()
    machine.configure(avx2_only=False)
    os.environ["OPENBLAS_NUM_THREADS"] = str(arguments.threads)
    print(f"{machine.describe()}; {arguments.threads} in use\n")
    print(
        "| data | index | recall | batch, a second | one at a time | build and search |",
        "| --- " * 6 + "|",
        sep="\n",
    )
    results: dict[str, dict[str, Curves]] = {}
    for name in (name for name in DATA if any(word in name for word in arguments.words or [""])):
        try:
            problem = _problem(name, arguments.threads)
        except Unavailable as reason:
            print(f"| {name} | skipped: {reason} | | | | |")
            continue
        results[name] = {OURS: _ours(problem, DATA[name][1])}
        for peer in PEERS:
            kept = arguments.keep and arguments.keep / f"{name}, {peer}, {arguments.threads}.json"
            try:
                if peer in arguments.without and not (kept and kept.exists()):
                    raise Unavailable("it was left out")
                results[name][peer] = _peer_curves(problem, peer, kept)
            except Unavailable as reason:
                print(f"| {name} | {peer} did not run: {reason} | | | | |")
        _report(name, results[name])
    if arguments.chart:
        _draw(results, arguments.chart)


if __name__ == "__main__":
    main()
