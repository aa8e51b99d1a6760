"""Run the benchmark cases and print one Markdown table."""

import argparse
import importlib
import pkgutil
import statistics
import sys
from collections import defaultdict

from benchmarks import cases, chart, harness, machine


def _cell(name: str, outcome: harness.Outcome) -> str:
    seconds = outcome.seconds
    time = f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"
    verdict = "right" if outcome.is_right else "WRONG"
    return f"{name} {time}, {outcome.peak_bytes / 1e6:.0f} MB, {verdict}".strip()


def _is_chosen(case: harness.Case, words: list[str]) -> bool:
    if case.is_long or not words:
        return case.group in words if case.is_long else True
    return any(word == case.group or word in f"{case.group}: {case.name}" for word in words)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose group or name holds one of these")
    parser.add_argument("--avx2", action="store_true", help="hold nearkin and the peers' BLAS to AVX2")
    parser.add_argument("--chart", metavar="FILE.svg", help="draw the group `main` into this file")
    arguments = parser.parse_args()
    machine.configure(avx2_only=arguments.avx2)
    modules = [
        importlib.import_module(f"{cases.__name__}.{found.name}")
        for found in pkgutil.iter_modules(cases.__path__)
    ]
    print(machine.describe())
    print("\n| case | ratio | target | nearkin | peers, fastest first |\n| --- | --- | --- | --- | --- |")
    ratios, charted, all_right, reasons = defaultdict(list), {}, True, {}
    for case in (case for module in modules for case in module.cases() if _is_chosen(case, arguments.words)):
        try:
            outcomes, absent = harness.run(case)
        except harness.Unavailable as reason:
            print(f"| {case.group}: {case.name} | | | skipped | {reason} |")
            continue
        if case.group == "main":
            charted[case.name] = dict(outcomes)
        ours = outcomes.pop(harness.OURS)
        peers = sorted(outcomes.items(), key=lambda item: item[1].seconds)
        all_right &= ours.is_right
        ratio_cell = target = ""
        if peers:
            ratio = peers[0][1].seconds / ours.seconds
            ratios[case.group].append(ratio)
            ratio_cell, target = f"{ratio:.1f}x", f"{case.target:g}x{' MISSED' * (ratio < case.target)}"
        cells = (
            f"{case.group}: {case.name}",
            ratio_cell,
            "" if arguments.avx2 else target,
            _cell("", ours),
            "; ".join([*(_cell(*peer) for peer in peers), *(f"{name} DID NOT RUN" for name in absent)]),
        )
        print(f"| {' | '.join(cells)} |", flush=True)
        reasons.update(dict.fromkeys(absent.items()))
    print(
        "\nGeometric means:",
        ", ".join(f"{group} {statistics.geometric_mean(values):.1f}x" for group, values in ratios.items()),
    )
    print(machine.describe_pools())
    for name, reason in reasons:
        print(f"{name} did not run: {reason}")
    if arguments.chart:
        chart.draw(charted, arguments.chart)
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
