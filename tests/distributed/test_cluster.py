"""On real worker processes: where the work runs, and what happens when a worker dies."""

import os
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, futures_of

import nearkin

random = np.random.default_rng(0)
X, Q = random.integers(3, size=(600, 4)).astype(float), random.integers(3, size=(20, 4))
LAZY_X, LAZY_Q = da.from_array(X, ((3, 0, 150, 150, 150, 147), 4)), da.from_array(Q, (3, 4))


@pytest.fixture(scope="module")
def client():
    """Not the active client, unless a test makes it so."""
    # With work stealing, a slow test machine would decide where the partitions end up.
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={
                "dashboard_address": "127.0.0.1:0"
            },  # Its status pages would take a fixed port.
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def promptly(work):
    """Fail instead of hanging."""
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(work).result(timeout=120)
    finally:
        pool.shutdown(wait=False)


def holders(index):
    return index.client.who_has(futures_of([part.partition for part in index._parts]))


def test_same_answers_from_partitions_that_stay_put(client):
    one, many = nearkin.Index(X), nearkin.distributed.Index(LAZY_X, client=client)
    homes = holders(many)
    assert len(homes) == 5
    for queries in Q, None:
        np.testing.assert_equal(many.search(queries, 21), one.search(queries, 21))
        np.testing.assert_equal(many.within(queries, 1), one.within(queries, 1))
    np.testing.assert_equal(dask.compute(*many.search(LAZY_Q, 21), scheduler=client), one.search(Q, 21))
    np.testing.assert_equal(dask.compute(*many.within(LAZY_Q, 1), scheduler=client), one.within(Q, 1))
    assert holders(many) == homes


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_learned_metrics_on_workers_with_fewer_threads(client, metric):
    rows = random.normal(size=(900, 300))
    lazy = da.from_array(rows, (250, 300))
    many = nearkin.distributed.Index(lazy[lazy[:, 0] > -1], metric, client)
    one = nearkin.Index(rows[rows[:, 0] > -1], metric)
    np.testing.assert_equal(many.search(rows[:5], 3), one.search(rows[:5], 3))


def test_estimators_use_the_active_client_and_rows_never_reach_it(client):
    rows = da.random.default_rng(0).normal(size=(4000, 1000), chunks=(1000, 1000))
    model = nearkin.KNeighborsClassifier(1, metric="seuclidean")
    with client.as_current():
        model.fit(LAZY_X, X[:, 0]).predict(LAZY_Q).compute()  # Imports are not to be counted.
        tracemalloc.start()  # The scheduler runs in this process too.
        try:
            model.fit(rows[rows[:, 0] > -9], da.arange(4000) % 7)
            predicted, left_out = model.predict(rows[:9]).compute(), model.predict(None)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert predicted.tolist() == [0, 1, 2, 3, 4, 5, 6, 0, 1]
    assert left_out.shape == (4000,)
    assert peak < rows.blocks[0].nbytes


def test_an_error_on_a_worker_is_raised_at_once(client):
    with pytest.raises(ValueError, match="X contains infinity at row 600, column 0"):
        nearkin.distributed.Index(da.vstack([LAZY_X, da.full((1, 4), np.inf)]), client=client)


def test_a_worker_killed_during_a_search(client, tmp_path):
    def fatal_once(a, b):
        if a[0] == b[0] == 2 and (fuse := tmp_path / str(os.getpid())).exists():
            fuse.unlink()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return np.abs(a - b).sum()

    index = nearkin.distributed.Index(LAZY_X, fatal_once, client)
    [victim] = list(holders(index).values())[-1]
    (tmp_path / str(client.run(os.getpid)[victim])).touch()
    found = promptly(lambda: index.search(Q, 21))
    assert not any(tmp_path.iterdir())
    np.testing.assert_equal(found, nearkin.Index(X, "manhattan").search(Q, 21))


def test_a_worker_lost_for_good_before_a_search(client):
    client.wait_for_workers(2, timeout=60)
    one, many = nearkin.Index(X, "seuclidean"), nearkin.distributed.Index(LAZY_X, "seuclidean", client)
    planned_before = many.search(LAZY_Q, 5)
    [victim] = list(holders(many).values())[-1]
    [nanny] = [nanny for nanny in client.cluster.workers.values() if nanny.worker_address == victim]
    client.sync(nanny.kill)
    np.testing.assert_equal(promptly(lambda: many.search(Q, 5)), one.search(Q, 5))
    np.testing.assert_equal(
        promptly(lambda: dask.compute(*planned_before, scheduler=client)), one.search(Q, 5)
    )
    assert (victim,) not in map(tuple, holders(many).values())
