"""Blank a tenth of each table's cells, and compare how well they are filled. Prints a Markdown table."""

import statistics
import sys
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

import nearkin
from benchmarks.data import real_file

TABLES = (
    "wine.csv",
    "penguins.csv",
    "abalone.csv",
    "letter.csv",
    "mushroom.csv",
    "adult.csv.gz",
    "california_housing.csv.gz",
    "bike_sharing.csv.gz",
    "king_county.csv.gz",
    "online_shoppers.csv.gz",
    "cardiotocography.csv.gz",
    "credit_default.csv.gz",
)
ROWS = 2000


def by_peer(imputer, holed):
    """On standardised numbers and one-hot categories. A category is filled with its largest axis."""
    numbers, words = holed.select_dtypes("number"), holed.select_dtypes(exclude="number")
    centre, spread = numbers.mean(), numbers.std().replace(0, 1)
    axes = {name: pd.get_dummies(words[name], dtype=float).mask(words[name].isna(), axis=0) for name in words}
    parts = [(numbers - centre) / spread, *axes.values()]
    ends = np.cumsum([part.shape[1] for part in parts])
    scaled, *marks = np.hsplit(imputer.fit_transform(np.hstack(parts)), ends[:-1])
    filled = pd.DataFrame(scaled, columns=numbers.columns) * spread + centre
    for (name, own), each in zip(axes.items(), marks, strict=True):
        filled[name] = own.columns[each.argmax(axis=1)]
    return filled


def error(filled, whole, blanked):
    """The mean over the columns of the RMSE over the standard deviation, or of the share filled wrongly."""
    errors = []
    for name in whole:
        truth, guess = whole[name][blanked[name]], filled[name][blanked[name]]
        is_number = pd.api.types.is_numeric_dtype(truth)
        errors.append(
            np.sqrt(((truth - guess) ** 2).mean()) / whole[name].std()
            if is_number
            else (truth != guess).mean()
        )
    return float(np.mean(errors))


def main(names):
    methods = {
        "nearkin": nearkin.TableImputer().fit_transform,
        "KNNImputer": lambda holed: by_peer(KNNImputer(), holed),
        "IterativeImputer": lambda holed: by_peer(IterativeImputer(random_state=0), holed),
    }
    print(f"| table | {' | '.join(methods)} |\n|{' --- |' * (len(methods) + 1)}")
    ratios = []
    for name in names or TABLES:
        whole = pd.read_csv(real_file(f"tables/{name}"), na_values="?")
        whole = whole.sample(min(ROWS, len(whole)), random_state=0, ignore_index=True)
        # The peers have no way with dates or with hundreds of levels.
        whole = whole.loc[:, (whole.nunique() > 1) & ((whole.nunique() <= 50) | (whole.dtypes != "str"))]
        whole = whole.astype(dict.fromkeys(whole.select_dtypes("bool"), "str"))
        blanked = whole.notna() & (np.random.default_rng(0).random(whole.shape) < 0.1)
        errors, cells = [], []
        for method in methods.values():
            start = time.perf_counter()
            with warnings.catch_warnings(action="ignore"):
                errors.append(error(method(whole.mask(blanked)), whole, blanked))
            cells.append(f"{errors[-1]:.3f} in {time.perf_counter() - start:.1f} s")
        ratios.append(errors[0] / min(errors[1:]))
        print(f"| {name.partition('.')[0]} | {' | '.join(cells)} |", flush=True)
    print(
        f"\nnearkin over the better peer: {statistics.geometric_mean(ratios):.3f}, at worst {max(ratios):.3f}"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
