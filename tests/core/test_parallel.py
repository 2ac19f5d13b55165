"""Work on local processes, and on a real Dask cluster of two workers on the loopback address."""

import operator
import os
import socket
from concurrent.futures import ThreadPoolExecutor, TimeoutError

import joblib
import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

import nearclass as nc
from nearclass.core import parallel
from nearclass.core.parallel import parallel_map, workers
from toy_domains import toy_domain

distributed = pytest.importorskip("distributed")

import worker_jobs  # noqa: E402

SOURCE, LABELS = toy_domain(0, per_class=10)


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as started:
        yield started


@pytest.fixture(params=["jobs", "scheduler"])
def two_workers(request):
    if request.param == "jobs":
        return {"jobs": 2}
    return {"scheduler": request.getfixturevalue("cluster").scheduler_address}


def test_results_keep_their_order_and_the_shared_object_travels_once(two_workers):
    with workers(**two_workers):
        seen = list(parallel_map(worker_jobs.whereabouts, worker_jobs.Traveller(), range(20)))
    pieces, processes, stamps = zip(*seen, strict=True)
    assert pieces == tuple(range(20))
    assert os.getpid() not in processes
    assert len(set(stamps)) == len(set(processes))


def test_workers_neither_fan_out_again_nor_crowd_the_cores(two_workers):
    with workers(**two_workers):
        others = list(parallel_map(worker_jobs.nested_processes, worker_jobs.Traveller(), range(2)))
        threads = max(parallel_map(worker_jobs.most_threads, None, range(2)))
    assert others == [set(), set()]
    assert threads <= int(os.environ.get("OMP_NUM_THREADS") or max(joblib.cpu_count() // 2, 1))


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_work_inside_the_callers_own_workers_stays_there(backend):
    with joblib.parallel_config(backend, n_jobs=2):
        counts = joblib.Parallel()(joblib.delayed(worker_jobs.asks_for_more)() for _ in range(2))
    assert counts == [1, 1]


def test_cross_validation_on_workers_of_one_thread_ends(cluster):
    y = np.arange(9000) % 3
    X = np.random.default_rng(0).normal(y[:, None], size=(9000, 4))
    expected = cross_val_score(nc.PrototypeClassifier(), X, y, cv=2)
    # The timeout turns a deadlock into a failure.
    with cluster.get_client() as client, ThreadPoolExecutor(1) as thread:

        def score():
            with joblib.parallel_config("dask", client=client):
                return cross_val_score(nc.PrototypeClassifier(), X, y, cv=2, n_jobs=-1)

        try:
            np.testing.assert_allclose(thread.submit(score).result(timeout=60), expected)
        except TimeoutError:
            client.restart()
            raise


def test_a_workers_error_reaches_the_caller(two_workers):
    with workers(**two_workers), pytest.raises(ZeroDivisionError):
        list(parallel_map(operator.truediv, 1, [1, 0, 2]))


def test_features_equal_those_of_one_process(two_workers):
    pytest.importorskip("mahotas")
    images = list(np.random.default_rng(0).integers(256, size=(20, 16, 16), dtype=np.uint8))
    surf = nc.features.SURF(width=80, cache=False)
    with workers(**two_workers):
        spread = surf.transform(images)
    np.testing.assert_array_equal(np.vstack(spread), np.vstack(surf.transform(images)))


def test_adapting_equals_that_of_one_process(two_workers):
    target, _ = toy_domain(1, per_class=10)
    model = nc.DANBNN(n_rounds=2).fit(SOURCE, LABELS)
    with workers(**two_workers):
        spread = model.adapt(target).decision_function(SOURCE)
    np.testing.assert_allclose(spread, model.adapt(target).decision_function(SOURCE), rtol=1e-6)


def test_reproducing_equals_that_of_one_process(two_workers):
    data = {letter: toy_domain(seed, per_class=12) for seed, letter in enumerate("DW")}
    methods = {"BOW": nc.baselines.BOW(n_words=8), "MATCH": nc.baselines.MATCH(), "NBNN": nc.NBNN()}
    options = {"methods": methods, "pairs": ["D-W", "W-D"], "settings": "unsupervised", "draws": 3}
    with workers(**two_workers):
        spread = nc.evaluation.reproduce_office("office31", data, **options)
    assert spread == nc.evaluation.reproduce_office("office31", data, **options)


def test_predictions_survive_the_end_of_a_worker(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("nearclass.nbnn.classifier.ROWS_PER_CHUNK", 50)
    target, _ = toy_domain(1, per_class=20)
    model = nc.NBNN().fit(SOURCE, LABELS)
    with cluster.get_client() as client:
        client.register_plugin(worker_jobs.DieMidway(tmp_path / "died"), name="die")
        with workers(scheduler=cluster.scheduler_address):
            spread = model.decision_function(target)
        assert not [name for name in cluster.scheduler.worker_plugins if "nearclass" in name]
    assert (tmp_path / "died").exists()
    np.testing.assert_array_equal(spread, model.decision_function(target))


def test_a_task_that_ends_its_workers_is_an_error_not_a_hang(two_workers, cluster, monkeypatch):
    monkeypatch.setattr(cluster.scheduler, "allowed_failures", 0)
    with workers(**two_workers), pytest.raises(ChildProcessError, match="a worker ended"):
        list(parallel_map(worker_jobs.fatal, None, ["fine", "fatal"]))


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(parallel, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=address), workers(scheduler=address):
            pass


@pytest.mark.parametrize("options", [{"jobs": 0}, {"jobs": -2}, {"jobs": 2, "scheduler": "unused"}])
def test_impossible_requests_are_refused(options):
    with pytest.raises(ValueError, match="jobs"), workers(**options):
        pass
