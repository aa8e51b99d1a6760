"""The command line as whole processes, beside a pandas and scikit-learn script that does the same.

The harness sees only its own memory. `python -m benchmarks.cases.cli` shows the peak of `nearkin predict`.
"""

import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import OURS, Case, Contest

NEARKIN = [sys.executable, "-m", "nearkin"]
SCRIPT = """
import pickle, sys
import pandas as pd
with open(sys.argv[1], "rb") as file:
    model = pickle.load(file)
new = pd.read_csv(sys.argv[2], engine="pyarrow")
new[["id"]].assign(prediction=model.predict(new)).to_csv(sys.stdout, index=False)
"""


def _table(rows: int, numbers: int, seed: int) -> Any:
    """An identifier, numbers that all matter, a category and the answer."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    X, town = rng.normal(size=(rows, numbers)).round(4), rng.integers(0, 4, rows)
    frame = pd.DataFrame(X).add_prefix("x")
    frame.insert(0, "id", np.arange(1, rows + 1))
    frame["town"] = np.array(["Ayr", "Bath", "Cork", "Derby"])[town]
    return frame.assign(answer=np.where(X.sum(axis=1) + np.sin(3 * X).sum(axis=1) + town > 1.5, "yes", "no"))


def _output(*command: Any) -> bytes:
    return subprocess.run(command, check=True, capture_output=True).stdout


def _fit(folder: Path, table: Any) -> Path:
    table.to_csv(folder / "train.csv", index=False)
    _output(*NEARKIN, "fit", folder / "train.csv", "--target", "answer", "-o", folder / "model")
    return folder / "model"


def _fit_peer(folder: Path, table: Any) -> Path:
    import pickle

    from sklearn import compose, neighbors, pipeline, preprocessing

    columns = compose.make_column_transformer(
        (preprocessing.StandardScaler(), list(table.filter(like="x"))),
        (preprocessing.OneHotEncoder(sparse_output=False), ["town"]),
    )
    model = pipeline.make_pipeline(columns, neighbors.KNeighborsClassifier(n_jobs=-1))
    (folder / "peer").write_bytes(pickle.dumps(model.fit(table.drop(columns="answer"), table["answer"])))
    return folder / "peer"


def _predict(stored: int, asked: int, numbers: int) -> Contest:
    import pandas as pd

    scratch = tempfile.TemporaryDirectory()  # Removed when the runners, which hold it, are dropped.
    folder, train, new = Path(scratch.name), _table(stored, numbers, 0), _table(asked, numbers, 1)
    new.drop(columns="answer").to_csv(folder / "new.csv", index=False)

    def runner(*command: Any) -> Any:
        return lambda: _output(*command, Path(scratch.name, "new.csv"))

    def is_right(output: bytes) -> bool:
        answers = pd.read_csv(io.BytesIO(output))
        return answers["id"].equals(new["id"]) and (answers["prediction"] == new["answer"]).mean() > 0.7

    ours = runner(*NEARKIN, "predict", _fit(folder, train))
    return Contest(
        {OURS: ours, "script": runner(sys.executable, "-c", SCRIPT, _fit_peer(folder, train))}, is_right
    )


def _help() -> Contest:
    budget = partial(_output, sys.executable, "-c", "import pandas, sklearn.neighbors; print('Usage')")
    return Contest(
        {OURS: partial(_output, *NEARKIN, "--help"), "the script's imports": budget},
        lambda output: output.startswith(b"Usage"),
    )


def cases() -> Iterator[Case]:
    yield Case("cli", "--help (aim: under 0.3 s)", 4, _help)
    yield Case("cli", "predict 100 rows from 1,000 x 5", 1, partial(_predict, 1000, 100, 4))
    for numbers in (3, 7, 19):
        name = f"predict 200,000 rows from 200,000 x {numbers + 1}"
        yield Case("cli", name, 4, partial(_predict, 200_000, 200_000, numbers), is_long=True)


def _print_peak_memory() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = _fit(folder, _table(20_000, 7, 0))
        header, rows = _table(200_000, 7, 1).to_csv(index=False).split("\n", 1)
        _output(*NEARKIN, "predict", model, folder / "train.csv")
        for repeats in (1, 4, 16):
            with open(folder / "new.csv", "w") as file:
                file.writelines([header, "\n", *[rows] * repeats])
            # A child's peak starts from its parent's, so a small process goes between.
            meter = "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
            meter += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
            predict = (*NEARKIN, "predict", model, folder / "new.csv", "-o", os.devnull)
            kilobytes = int(_output(sys.executable, "-c", meter, *predict))
            print(f"{200_000 * repeats:,} rows: {kilobytes / 1e3:.0f} MB")


if __name__ == "__main__":
    _print_peak_memory()
