"""Neighbourhoods and votes against a plain reference."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin import Index
from nearkin.voting import polling as blocks
from nearkin.voting.copies import first_copies
from nearkin.voting.sweep import sweep
from nearkin.voting.vote import WEIGHTS, ClassVote, NumberVote


def reference_says(X, query, k, weights, include_ties, left_out):
    distances = np.where(left_out, np.inf, np.sqrt(((X - query) ** 2).sum(axis=1)))
    order = np.argsort(distances, kind="stable")[:k]
    edge, shares = distances[order[-1]], np.zeros(len(X))
    shares[order] = 1
    if include_ties:
        shares[distances == edge] = (k - (distances < edge).sum()) / (distances == edge).sum()
    near = (shares > 0) & ~left_out
    d, says = distances[near], np.zeros(len(X))
    if weights == "uniform" or d.max() == 0:
        says[near] = 1
    elif weights == "gaussian":
        says[near] = np.exp(-2 * (d / d.max()) ** 2)
    else:
        says[near] = d == 0 if d.min() == 0 else d ** (-1 if weights == "distance" else -2)
    return says * shares


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    levels=st.sampled_from([1, 2, 4, 30]),
    k=st.integers(1, 25),
    weights=st.sampled_from(list(WEIGHTS)),
    include_ties=st.booleans(),
    mode=st.sampled_from(["new rows", "leave one out", "groups"]),
    block_entries=st.sampled_from([300, 2**21]),
)
def test_votes_match_the_reference(seed, levels, k, weights, include_ties, mode, block_entries):
    rng = np.random.default_rng(seed)
    n = 240
    X = rng.integers(0, levels, (n, 2)).astype(float)
    codes, values, row_weights = rng.integers(0, 4, n), rng.normal(size=(n, 2)), rng.uniform(0.5, 2, n)
    Q = rng.integers(0, 2 * levels, (200, 2)) / 2 if mode == "new rows" else None
    groups = rng.integers(0, 3, n) if mode == "groups" else None
    left_out = np.zeros((200, n), bool) if Q is not None else np.eye(n, dtype=bool)
    if groups is not None:
        left_out = groups[:, None] == groups
    says = row_weights * [
        reference_says(X, query, k, weights, include_ties, out)
        for query, out in zip(X if Q is None else Q, left_out, strict=True)
    ]
    says /= says.sum(axis=1, keepdims=True)
    classes, numbers = ClassVote(codes, 4, row_weights), NumberVote(values, row_weights)

    def reduce(found):
        found = found.first(k)
        return np.hstack([classes.predict_proba(found, weights), numbers.predict(found, weights)])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_ENTRIES", block_entries)
        patch.setattr("nearkin.voting.vote._SPLIT_ENTRIES", block_entries // 10)
        result = blocks.map_nearest(
            Index(X), Q, k + seed % 3, reduce, include_ties=include_ties, groups=groups
        )
    np.testing.assert_allclose(result, says @ np.hstack([np.eye(4)[codes], values]), atol=1e-12)


@pytest.mark.parametrize("leave_one_out", [False, True])
def test_masses_of_copies_are_pooled(leave_one_out):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (3000, 1)).astype(float)
    Q = None if leave_one_out else rng.uniform(0, 2, (3000, 1))
    sizes = blocks.map_nearest(Index(X), Q, 5, lambda found: found.sizes, include_ties=True)
    assert sizes.max() == 1


@pytest.mark.parametrize("tie_break", ["lowest", "nearest", "random"])
def test_shared_ties_ignore_row_order(tie_break):
    rng = np.random.default_rng(1)
    X, codes = rng.integers(0, 9, (150, 2)).astype(float), rng.integers(0, 3, 150)
    Q = rng.integers(0, 9, (300, 2)).astype(float)
    answers = []
    for order in (np.arange(150), rng.permutation(150)):
        vote = ClassVote(codes[order], 3, tie_break=tie_break, seed=3)
        answers.append(blocks.map_nearest(Index(X[order]), Q, 4, vote.predict, include_ties=True))
        probabilities = blocks.map_nearest(Index(X[order]), Q, 4, vote.predict_proba, include_ties=True)
        np.testing.assert_array_equal(probabilities.argmax(axis=1), answers[-1])
    np.testing.assert_array_equal(*answers)


def test_every_k_from_one_search():
    rng = np.random.default_rng(2)
    X, vote = rng.integers(0, 5, (100, 2)), NumberVote(rng.normal(size=100))
    index, weights = Index(X), ["uniform", "distance"]
    together = blocks.map_nearest(
        index, None, 7, lambda found: sweep(found, [1, 3, 7], weights, vote.predict)
    )
    alone = blocks.map_nearest(index, None, 3, lambda found: vote.predict(found, "distance"))
    np.testing.assert_array_equal(together[:, 1, 1], alone)


def test_radius_blocks_leave_each_row_out(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 100)
    X = np.random.default_rng(3).integers(0, 20, (200, 1))
    sizes = blocks.map_within(Index(X), None, 2, lambda found: found.sizes)
    np.testing.assert_array_equal(sizes, (abs(X - X.T) <= 2).sum(axis=1) - 1)


@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
def test_rows_with_one_fingerprint_are_not_taken_for_copies(container):
    rows = container(np.array([[1e30, 1], [1e30, 2], [0, 3], [1e30, 1], [0, 3]]))
    assert first_copies(rows).tolist() == [0, 1, 2, 0, 2]
