"""Time one case: nearkin and each peer in turn, on the same data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from benchmarks.bridge import Peer, Unavailable
from benchmarks.timing import best_of

OURS = "nearkin"

type Runner = Callable[[], Any] | Peer


class Contest(NamedTuple):
    """Each runner does the whole job, fit included, and returns its answer. Ours is named OURS."""

    runners: dict[str, Runner]
    is_right: Callable[[Any], bool]


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    target: float  # the least ratio that we aim for
    prepare: Callable[[], Contest]  # not timed; may raise Unavailable
    is_long: bool = False  # left out unless its group is asked for


class Outcome(NamedTuple):
    seconds: float
    peak_bytes: float
    is_right: bool


def measure(runner: Runner, is_right: Callable[[Any], bool], *, compiles: bool) -> Outcome:
    timing = runner.time() if isinstance(runner, Peer) else best_of(runner, compiles=compiles)
    return Outcome(timing.seconds, timing.peak_bytes, bool(is_right(timing.answer)))


def run(case: Case) -> tuple[dict[str, Outcome], dict[str, str]]:
    """The outcome of each contender that ran, and the reason for each peer that did not."""
    runners, is_right = case.prepare()
    outcomes, absent = {}, {}
    for name, runner in runners.items():
        try:
            outcomes[name] = measure(runner, is_right, compiles=name == OURS)
        except Unavailable as reason:
            if name == OURS:
                raise
            absent[name] = str(reason)
    return outcomes, absent
