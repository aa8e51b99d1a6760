"""The README's chart: the time that each library takes on the main job."""

from benchmarks.harness import OURS, Outcome


def draw(cases: dict[str, dict[str, Outcome]], path: str) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    figure.suptitle("Seconds to build and answer 4,000 queries, k = 10 (shorter is better)", fontsize=11)
    for axes, (name, outcomes) in zip(figure.subplots(2, 3).flat, cases.items(), strict=False):
        ranked = sorted(outcomes, key=lambda library: -outcomes[library].seconds)
        colours = ["#0b6e4f" if library == OURS else "#b8bec4" for library in ranked]
        bars = axes.barh(ranked, [outcomes[library].seconds for library in ranked], color=colours)
        axes.bar_label(bars, fmt="%.2g", padding=3, fontsize=9)
        axes.set_title(name, fontsize=9, loc="left")
        axes.tick_params(labelsize=9, length=0, labelbottom=False)
        axes.margins(x=0.15)
        axes.set_frame_on(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)
