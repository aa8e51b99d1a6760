"""Cut texts into hashed grams, and compute with the sparse rows that those make.

Text i owns the entries starts[i]:starts[i + 1]. Saved models hold these hashes, so they must not change.
"""

import numpy as np
from numpy import ndarray as Array

from nearkin.kernels.models.votes import scramble
from nearkin.kernels.runtime.jit import helper, kernel

BUCKETS = 1 << 21
SPACE, LETTER, SIGN, IDEOGRAPH, ACCENT = range(5)
GRAMS_PER_BYTE = 5  # At most, with the end of a text as one more byte.
_MIX = np.uint64(0x9E3779B97F4A7C15)


@helper
def _character(text: Array, at: int) -> tuple[int, int]:
    """The code point at a place in valid UTF-8, and the place of the next."""
    lead = text[at] & 0xFF
    if lead < 0x80:
        return lead, at + 1
    size = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    point = lead & (0x7F >> size)
    for follower in range(at + 1, min(at + size, len(text))):
        point = point << 6 | text[follower] & 0x3F
    return point, at + size


@helper
def _role(point: int) -> int:
    if point < 0xC0:
        is_sign = 32 < point < 127 or point > 160
        return LETTER if 97 <= point <= 122 or 48 <= point <= 57 else SIGN if is_sign else SPACE
    if 0x300 <= point < 0x370 or 0xFE00 <= point < 0xFE10:
        return ACCENT
    if 0x2000 <= point < 0x2C00 or 0x3000 <= point < 0x3040 or 0x1F000 <= point < 0x20000:
        return SIGN
    # Chinese and Japanese put no spaces between words, so each character counts as one.
    return IDEOGRAPH if 0x3040 <= point < 0xA000 or 0x20000 <= point < 0x40000 else LETTER


@helper
def _note(code: np.uint64, is_word: int, seen: Array, grams: Array, count: int) -> int:
    """Append a gram unless this text has it already. The lowest bit tells words from runs of letters."""
    gram = np.int64(scramble(code) >> np.uint64(32)) & (BUCKETS - 2) | is_word
    bit, before = 1 << (gram & 7), seen[gram >> 3]
    grams[count], seen[gram >> 3] = gram, before | bit
    return count + (before & bit == 0)


@helper
def _note_runs(
    last: np.uint64, length: int, shortest: int, longest: int, seen: Array, grams: Array, count: int
) -> int:
    """`last` holds the latest characters, 16 bits each."""
    for size in range(shortest, min(length, longest) + 1):
        count = _note(last << np.uint64(64 - 16 * size), 0, seen, grams, count)
    return count


@kernel
def cut_grams(
    text: Array, offsets: Array, shortest: int, longest: int, phrases: bool,
    seen: Array, starts: Array, grams: Array,
) -> None:  # fmt: skip
    """The distinct grams of lower-case texts: words, and their runs of `shortest` to `longest` letters.

    The whole text counts as one more word. With `phrases`, so do signs and pairs of words. `seen` has a
    clear bit for each bucket.
    """
    count, edge = 0, np.uint64(32)
    for row in range(len(offsets) - 1):
        at, end, starts[row] = offsets[row], offsets[row + 1], count
        word = before = whole = np.uint64(0)
        last, length = edge, 1
        while at <= end:
            point, after = _character(text, at) if at < end else (32, at + 1)
            role = _role(point)
            if role == LETTER:
                word, last = (
                    (word + np.uint64(point)) * _MIX,
                    last << np.uint64(16) | np.uint64(point & 0xFFFF),
                )
                length += 1
                count = _note_runs(last, length, shortest, longest, seen, grams, count)
            elif role != ACCENT:
                if length > 1:  # A word has ended. This character is read again.
                    count = _note_runs(
                        last << np.uint64(16) | edge, length + 1, shortest, longest, seen, grams, count
                    )
                    after = at
                elif role == IDEOGRAPH or (role == SIGN and (phrases or point > 0x2600)):
                    word = np.uint64(point) * _MIX
                if word:
                    count = _note(word, 1, seen, grams, count)
                    if before and (phrases or (role == IDEOGRAPH and length == 1)):
                        count = _note(scramble(before) + word, 1, seen, grams, count)
                    before, whole = word, scramble(whole) + word
                word, last, length = np.uint64(0), edge, 1
            at = after
        count = _note(~whole, 1, seen, grams, count)
        for entry in range(starts[row], count):
            seen[grams[entry] >> 3] = 0
    starts[len(offsets) - 1] = count


@kernel
def weigh(starts: Array, grams: Array, slot_of: Array, weights: Array, values: Array) -> None:
    """Put each gram's slot in its place, and give the grams of a row their weights, scaled to length 1."""
    for row in range(len(starts) - 1):
        square = 0.0
        for entry in range(starts[row], starts[row + 1]):
            grams[entry] = slot = slot_of[grams[entry]]
            values[entry] = weight = weights[slot]
            square += weight * weight
        scale = 1 / np.sqrt(square)
        for entry in range(starts[row], starts[row + 1]):
            values[entry] *= scale


@helper
def _add_product(starts: Array, slots: Array, values: Array, row: int, table: Array, sums: Array) -> None:
    """Add one sparse row times a table to `sums`. Slots beyond the table count as zeros."""
    total = np.float32(0)
    for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
        slot, value = np.uint32(slots[entry]), values[entry]
        if slot < len(table) and len(sums) == 1:  # A vectorised loop would take longer to start.
            total += value * table[slot, 0]
        elif slot < len(table):
            for j in range(len(sums)):
                sums[j] += value * table[slot, j]
    if len(sums) == 1:
        sums[0] += total


@kernel
def multiply(starts: Array, slots: Array, values: Array, table: Array, sums: Array) -> None:
    for row in range(len(sums)):
        _add_product(starts, slots, values, row, table, sums[row])


@kernel
def descend(
    starts: Array, slots: Array, values: Array, order: Array, sums: Array, counts: Array, usual: Array,
    penalty: float, margins: bool, pulls: Array, table: Array,
) -> None:  # fmt: skip
    """One pass of dual coordinate descent, for the ridge regression `usual + rows @ table`.

    A row stands for counts[row] cases, whose outcomes add up to sums[row]. With `margins`, outcomes are
    1 or -1, and a score beyond its outcome costs nothing. `pulls` are the dual variables.
    """
    step = np.empty(table.shape[1], np.float32)
    for row in order:
        step[:], square, count, moves = 0, 1e-9, counts[row], False
        first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
        for entry in range(first, last):
            square += values[entry] * values[entry]
        _add_product(starts, slots, values, row, table, step)
        for j in range(len(step)):
            others, total, among = usual[j] + step[j] - square * pulls[row, j], sums[row, j], count
            score = (penalty * others + square * total) / (penalty + square * among)
            if margins and abs(score) > 1:  # Only the cases on the other side still pull.
                among = (count - np.sign(score) * total) / 2
                total = -np.sign(score) * among
            pull = (total - among * others) / (penalty + square * among)
            step[j], pulls[row, j] = pull - pulls[row, j], pull
            moves |= step[j] != 0
        if moves and len(step) == 1:
            for entry in range(first, last):
                table[np.uint32(slots[entry]), 0] += values[entry] * step[0]
        elif moves:
            for entry in range(first, last):
                slot, value = np.uint32(slots[entry]), values[entry]
                for j in range(len(step)):
                    table[slot, j] += value * step[j]
