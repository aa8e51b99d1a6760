"""An optional progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import Progress


@contextmanager
def progress_bar(total: int, *, is_shown: bool) -> Iterator[Callable[[int], None] | None]:
    if not is_shown:
        yield None
        return
    with Progress(console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("Searching", total=total)
        yield lambda done: bar.advance(task, done)
