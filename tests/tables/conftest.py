from pathlib import Path

import pandas as pd
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def penguins():
    frame = pd.read_csv(EXAMPLES / "penguins.csv")
    return frame.drop(columns="species"), frame["species"]


@pytest.fixture
def iris():
    frame = pd.read_csv(EXAMPLES / "iris.csv")
    return frame.drop(columns="species"), frame["species"]
