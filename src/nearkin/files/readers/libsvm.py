"""LIBSVM's format: on each line a label, then index:value for each value that is not zero."""

import re
from collections.abc import Iterator
from itertools import batched

import numpy as np

from nearkin.files.source import Source, check_width, excerpt
from nearkin.files.text import Text
from nearkin.tables.table import Table

_PAIR = re.compile(r"([0-9]{1,18}):([-+]?(?:[0-9]+\.?[0-9]*+|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|nan)")
_LABELS = re.compile(r"^\s*[-+]?\d+(, ?[-+]?\d+)++(?=\s|$)")
_BATCH_CELLS = 1 << 23


def _words(line: str) -> list[str]:
    return [word for word in line.partition("#")[0].split() if not word.startswith("qid:")]


def is_libsvm(head: list[str]) -> bool:
    rows = [words for line in head if (words := _words(_LABELS.sub("0", line, count=1)))]
    pairs = [word for words in rows for word in words[1:]]
    labelled = all(_PAIR.fullmatch(words[0]) or _PAIR.fullmatch(f"0:{words[0]}") for words in rows)
    return labelled and 2 * sum(bool(_PAIR.fullmatch(word)) for word in pairs) > len(pairs)


def _rows(text: Text) -> Iterator[tuple[int, str, dict[int, float]]]:
    text.rewind()
    for number, line in enumerate(text, 1):
        if not (words := _words(line)):
            continue
        if _LABELS.match(line):
            raise ValueError(
                f"line {number} has several labels. It is multi-label LIBSVM, and a model predicts only one"
            )
        label = "" if ":" in words[0] else words.pop(0)
        values: dict[int, float] = {}
        for word in words:
            if not (pair := _PAIR.fullmatch(word)):
                raise ValueError(f"line {number}: {excerpt(word)} should be index:value")
            if int(pair[1]) in values:
                raise ValueError(f"line {number} gives feature {pair[1]} twice")
            values[int(pair[1])] = float(pair[2])
        yield number, label, values


def read_libsvm(text: Text, source: Source) -> Iterator[Table]:
    # A feature that the caller expects and the file never mentions is zero throughout.
    indices = {int(m[1]) for name in source.expected if (m := re.fullmatch(r"feature ([0-9]{1,18})", name))}
    counts = True  # Small whole numbers, as of words, fit in an eighth of the memory.
    for _, _, values in _rows(text):
        counts = counts and all(value.is_integer() and abs(value) < 128 for value in values.values())
        indices.update(values)
        check_width(len(indices))
    positions = {index: position for position, index in enumerate(sorted(indices))}
    source.target = "label"
    names = ["label", *(f"feature {index}" for index in positions)]
    step = min(50_000, (8 if counts else 1) * _BATCH_CELLS // len(names))
    for batch in batched(_rows(text), step, strict=False):
        columns = np.zeros((len(positions), len(batch)), np.int8 if counts else np.float64)
        for row, (_, _, values) in enumerate(batch):
            columns[[positions[index] for index in values], row] = list(values.values())
        lines, labels, _ = zip(*batch, strict=True)
        yield Table(names, [list(labels), *columns], np.array(lines))
