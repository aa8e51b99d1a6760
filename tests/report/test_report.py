import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

from nearkin.evaluation.held_out import evaluate
from nearkin.evaluation.training import Training
from nearkin.report import plots
from nearkin.report.canvas import render
from nearkin.report.page import write_report
from nearkin.report.text import shorten, width
from nearkin.tables.explaining import explain
from nearkin.tables.settings import Settings

NAMES = ["<script>alert(1)</script>", "$\\oops{$", "_東京\x1b[0m", "{{ 7 * 7 }}"]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 120))
    labels = [NAMES[i] for i in np.digitize(x + noise / 2, [-1, 0, 1])]
    return {'<img src="//x">': x, "other": rng.normal(size=120), "<b>kind</b>": labels}


@pytest.fixture(scope="module")
def classes(table):
    return evaluate(table, "<b>kind</b>")


class Page(HTMLParser):
    def __init__(self, evaluation, path):
        super().__init__()
        self.tags, self.text, self.drawn = [], "", []
        write_report(evaluation, path)
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        for key, value in attributes:
            if key in ("src", "href"):
                picture = re.fullmatch(r"data:image/svg\+xml;base64,(.*)", value)[1]
                self.drawn.append("".join(ElementTree.fromstring(base64.b64decode(picture)).itertext()))

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_users_text_stays_text(classes, tmp_path):
    page = Page(classes, tmp_path / "page.html")
    assert len(page.drawn) == 5
    assert not {"script", "link"} & set(page.tags)
    assert page.tags.count("details") == len(classes.mistakes) == 6
    assert f"{classes.scores['accuracy']:.1%}" in page.text
    for name in NAMES:
        shown = name.replace("\x1b", "\\x1b")
        assert all(shown in text for text in (page.text, page.drawn[1], page.drawn[4]))


def test_a_page_for_numbers_with_a_fixed_k(table, tmp_path):
    evaluation = evaluate(table, "other", Settings(n_neighbors=3, textbook=True))
    page = Page(evaluation, tmp_path / "page.html")
    assert all(part in page.text for part in ("Predicted against actual", "k was fixed at 3"))
    assert evaluation.mistakes[0].badness == np.abs(evaluation.truth - evaluation.predicted).max()


@pytest.mark.parametrize(("metric", "levels"), [("gower", 300), ("nan_euclidean", 3)])
def test_sparse_vectors_and_gaps_can_be_drawn(metric, levels):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(900) < 0.1, np.nan, rng.normal(size=900))
    table = {"x": x, "code": [f"c{i % levels}" for i in range(900)], "y": rng.normal(size=900)}
    model = Training(table, "y", Settings(metric=metric)).fit()
    assert np.isfinite(plots.plot_map(model).axes[0].collections[0].get_offsets().data).sum() == 1800
    assert render(plots.plot_neighbors(model, table), "svg")


def test_neighbours_are_drawn_at_their_distances(classes, table):
    figure = plots.plot_neighbors(classes.model, table, 7)
    *dots, _star = figure.axes[0].collections
    drawn = np.hypot(*np.vstack([each.get_offsets().data for each in dots]).T)
    explanation = explain(classes.model, classes.model.rows.take([7]))[0]
    assert np.sort(drawn) == pytest.approx(np.sort(explanation.distances))
    assert len(dots) == len(set(explanation.labels))
    assert render(figure, "png").startswith(b"\x89PNG")


@pytest.mark.parametrize("text", ["a" * 50 + "1", "東" * 50 + "1"])
def test_long_names_keep_both_ends(text):
    short = shorten(text, 20)
    assert width(short) <= 20
    assert (short[0], short[-1]) == (text[0], "1")
