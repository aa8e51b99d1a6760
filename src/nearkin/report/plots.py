"""Pictures of a table model and of its evaluation. Each function returns a Matplotlib figure."""

from collections import Counter
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator, PercentFormatter
lazy from sklearn.decomposition import PCA

from nearkin.evaluation.held_out import Evaluation
from nearkin.report.canvas import BLUE, GREY, class_style, label, plot
from nearkin.report.text import width
from nearkin.report.wording import amount, by_importance, class_entries, in_order, percent
from nearkin.tables.explaining import explain
from nearkin.tables.model import TableModel
from nearkin.tables.table import Table, as_table

MAX_CLASSES, MAX_COLUMNS, MAX_POINTS = 30, 20, 3000


def _unwrap(model: Any) -> TableModel:
    return getattr(model, "model_", model)


def _canvas(across: float, down: float) -> tuple[Figure, Any]:
    figure = Figure((across, down))
    return figure, figure.add_subplot()


def _sample(rows: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(rows)[:MAX_POINTS]


def _bars(axes: Any, names: list[str], values: list[float], texts: list[str], colors: Any = BLUE) -> None:
    axes.bar_label(axes.barh(range(len(names)), values, color=colors, height=0.7), texts, padding=4)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlim=(0, 1.2 * max(values) or 1), ylim=(len(names) - 0.4, -0.6), xticks=[])
    axes.tick_params(length=0)
    axes.spines["bottom"].set_visible(False)


def _vectors(model: TableModel, rows: Table) -> np.ndarray:
    vectors = model.encode(rows)
    return np.nan_to_num(vectors if isinstance(vectors, np.ndarray) else vectors.toarray())


def _flatten(points: np.ndarray) -> np.ndarray:
    """Points along their two directions of most spread."""
    flat = np.zeros((len(points), 2))
    if np.ptp(points, axis=0).any():
        kept = min(2, *points.shape)
        flat[:, :kept] = PCA(kept, random_state=0).fit_transform(points.astype(np.float64))
    return flat


@plot
def plot_score(evaluation: Evaluation) -> Figure:
    """The held-out score beside that of always guessing the same."""
    figure, axes = _canvas(5, 1.5)
    key = "accuracy" if "accuracy" in evaluation.scores else "mae"
    title, show = ("Average error (less is better)", amount) if key == "mae" else ("Accuracy", percent)
    values = [evaluation.scores[key], evaluation.scores["baseline"][key]]
    names, colors = ["nearkin", "always the same guess"], [BLUE, GREY]
    if grouped := evaluation.scores.get("grouped"):
        values.insert(1, grouped[key])
        names.insert(1, f"for a new {label(grouped['column'], 16)}")
        colors.insert(1, BLUE)
    _bars(axes, names, values, [*map(show, values)], colors)
    axes.set_xlabel(title)
    return figure


@plot
def plot_k(model: Any) -> Figure:
    """The tuning score for each k that was tried, with the chosen one marked."""
    model = _unwrap(model)
    if model.tuned.score_by_k is None:
        raise ValueError("This model's k was not tuned, so there are no scores to draw.")
    figure, axes = _canvas(6, 3.6)
    tuned, chosen = model.tuned, model.choices["n_neighbors"]
    (ks, scores), name = model.tuned.score_by_k, tuned.scoring.removeprefix("neg_").replace("_", " ")
    scores = -scores if tuned.scoring.startswith("neg_") else scores
    if tuned.error_by_k is not None and model.settings.scoring is None:  # That is what chose k.
        scores = tuned.error_by_k
        name = "error of the probabilities" if model.labels else f"typical error in {model.target}"
        name = f"{label(name, 34)} (less is better)"
    axes.plot(ks, scores, "o-", color=BLUE, markersize=4)
    axes.axvline(chosen, color=GREY, linestyle="--", label=f"chosen: k = {chosen}")
    axes.set(xlabel="k, the number of neighbours", ylabel=name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if "accuracy" in name:
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    axes.legend()
    return figure


@plot
def plot_confusion(evaluation: Evaluation) -> Figure:
    """How often each of the largest classes was taken for each other. Shades are shares of a row."""
    if "classes" not in evaluation.scores:
        raise ValueError("A confusion matrix needs classes. For numbers, use plot_predictions.")
    largest = sorted(evaluation.scores["classes"], key=lambda entry: -entry["rows"])[:MAX_CLASSES]
    classes = [entry for entry in class_entries(evaluation) if entry in largest]
    pairs = Counter(zip(evaluation.truth.tolist(), evaluation.predicted.tolist(), strict=True))
    counts = np.array([[pairs[row["label"], column["label"]] for column in classes] for row in classes])
    shares = counts / np.array([[max(1, entry["rows"])] for entry in classes])
    names = [label(entry["label"], 26) for entry in classes]
    size, longest = len(names), max(map(width, names))
    side, margin = max(2.8, 0.32 * size), 0.085 * longest
    slanted = margin > side / size
    figure, axes = _canvas(side + margin + 0.6, side + 0.7 * margin * slanted + 0.6)
    axes.pcolormesh(
        *[np.arange(size)] * 2, np.sqrt(shares), cmap="Blues", vmin=0, vmax=1.15, edgecolor="white"
    )
    for row, column in np.argwhere((counts > 0) | (size <= 10)):
        color = "white" if shares[row, column] > 0.45 else "black"
        axes.text(
            column, row, counts[row, column], ha="center", va="center", color=color, size=10 - 2 * (size > 7)
        )
    axes.set_xticks(
        range(size), names, **{"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    )
    axes.set_yticks(range(size), names)
    axes.set(xlabel="predicted", ylabel="actual", ylim=(size - 0.5, -0.5))
    axes.tick_params(length=0)
    return figure


@plot
def plot_predictions(evaluation: Evaluation) -> Figure:
    """Predicted against actual numbers. A perfect prediction lies on the line."""
    figure, axes = _canvas(6, 4.6)
    rows, name = _sample(len(evaluation.truth)), label(evaluation.model.target)
    truth = evaluation.truth[rows]
    axes.plot(*[[truth.min(), truth.max()]] * 2, color=GREY)
    axes.scatter(
        truth, evaluation.predicted[rows], s=12, color=BLUE, alpha=0.4, linewidths=0, rasterized=True
    )
    axes.set(xlabel=f"actual {name}", ylabel=f"predicted {name}")
    return figure


@plot
def plot_importances(model: Any) -> Figure:
    """The columns that count most in the distance."""
    columns = [column for column in by_importance(_unwrap(model)) if column.used][:MAX_COLUMNS]
    figure, axes = _canvas(6, 0.4 + 0.27 * len(columns))
    shares = [column.importance for column in columns]
    _bars(axes, [label(column.name) for column in columns], shares, [*map(percent, shares)])
    return figure


@plot
def plot_map(model: Any) -> Figure:
    """A sample of the stored rows, flattened from the space in which neighbours are found."""
    model = _unwrap(model)
    rows = model.rows.take(_sample(len(model)))
    points, values = _flatten(_vectors(model, rows)), model.read_target(rows).values
    figure, axes = _canvas(10, 6.2)
    dots = {"s": 14 if len(points) > 500 else 30, "alpha": 0.75, "linewidths": 0, "rasterized": True}
    if model.classes is None:
        low, high = np.quantile(values, [0.02, 0.98])
        figure.colorbar(
            axes.scatter(*points.T, c=values, vmin=low, vmax=high, **dots), label=label(model.target)
        )
    else:
        largest = dict(Counter(values.tolist()).most_common(MAX_CLASSES))
        shown = in_order(name for name in model.labels if name in largest)
        names, others = [*map(label, shown)], np.array([value not in largest for value in values])
        background = [axes.scatter(*points[others].T, color="#d5dae0", **dots)] if others.any() else []
        handles = [
            axes.scatter(*points[values == name].T, **class_style(i), **dots) for i, name in enumerate(shown)
        ]
        names += ["(other classes)"] * len(background)
        figure.legend(
            handles + background,
            names,
            loc="outside right upper",
            title=label(model.target),
            markerscale=1.6,
            labelspacing=0.25,
        )
    axes.set(xticks=[], yticks=[])
    return figure


@plot
def plot_neighbors(model: Any, data: Any, row: int = 0) -> Figure:
    """One row of `data` among its neighbours. Distances from it are true; directions are approximate."""
    model = _unwrap(model)
    query = as_table(data).take(np.array([row]))
    [found] = explain(model, query)
    points = _flatten(np.vstack([_vectors(model, query), _vectors(model, found.rows)]))
    offsets = (points[1:] - points[0]) @ [1, 1j]
    places = found.distances * np.exp(1j * np.angle(offsets))
    reach = found.distances.max() or 1.0
    figure, axes = _canvas(8, 5.6)
    axes.add_patch(Circle((0, 0), reach, fill=False, color=GREY, linestyle=":"))
    for i, place in enumerate(places):
        axes.plot([0, place.real], [0, place.imag], color="#dde2e7", zorder=0)
        if i < 12 and np.abs(place - np.append(places[:i], 0)).min() > reach / 6:
            axes.annotate(
                found.places[i], (place.real, place.imag), (7, 7), textcoords="offset points", size=8
            )
    sizes = 40 + 200 * found.shares / found.shares.max()
    if model.classes is None:
        figure.colorbar(
            axes.scatter(places.real, places.imag, sizes, found.labels), label=label(model.target)
        )
    else:
        votes = {name: found.shares[found.labels == name].sum() for name in found.labels.tolist()}
        order, handles, names = in_order(model.labels), [], []
        for name in sorted(votes, key=lambda name: -votes[name]):
            mine, style = found.labels == name, class_style(order.index(name))
            handles.append(
                axes.scatter(places[mine].real, places[mine].imag, sizes[mine], alpha=0.85, **style)
            )
            names.append(f"{label(name)}: {votes[name]:.0%}")
        figure.legend(
            handles[:20], names[:20], loc="outside right center", title="Share of the vote", labelspacing=1
        )
    axes.scatter(0, 0, 260, "black", marker="*", edgecolors="white", zorder=3)
    axes.set_title(f"Prediction for {query.place(0)} (the star): {label(amount(found.prediction))}")
    axes.set_xlabel(f"The ring is at distance {reach:.3g}. Larger marks have more of the vote.")
    axes.set(
        aspect="equal",
        xticks=[],
        yticks=[],
        xlim=(-1.2 * reach, 1.2 * reach),
        ylim=(-1.1 * reach, 1.1 * reach),
    )
    axes.spines[:].set_visible(False)
    return figure
