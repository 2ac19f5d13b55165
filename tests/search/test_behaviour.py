"""The core inside real programs: forks, threads, interrupts, other libraries, scarce memory."""

import importlib.util
import itertools
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import nearclass as nc
from nearclass import _core

CONFIG = _core.config()
PRELUDE = """
import numpy as np, nearclass as nc
points = np.random.default_rng(0).random((3000, 32), np.float32)
def search(**options):
    return bool((nc.knn(points, points, **options)[1][:, 0] == np.arange(3000)).all())
"""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals or /proc")
needs_openmp = pytest.mark.skipif(not CONFIG["openmp"], reason="built without OpenMP")


def output_of(program, before="", **environment):
    command = [sys.executable, "-c", before + PRELUDE + textwrap.dedent(program)]
    run = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=200
    )
    assert run.returncode == 0, run.stderr
    return run.stdout.strip()


@pytest.mark.parametrize("name", [n for n in CONFIG["simd_supported"] if n != CONFIG["simd"]])
def test_every_other_instruction_set_passes_the_same_tests(name):
    topics = "search", "self_search", "metrics", "index", "kernels", "kd_tree"
    files = [str(Path(__file__).with_name(f"test_{topic}.py")) for topic in topics]
    program = f"""
        import pytest
        assert nc.show_config()["simd"] == {name!r}
        raise SystemExit(pytest.main(["-qx", "-k", "not any_form", *{files!r}]))
    """
    assert " passed" in output_of(program, NEARCLASS_SIMD=name)


def test_an_unknown_instruction_set_is_refused():
    program = """
        try: search()
        except ValueError as error: print(error)
    """
    assert "'mmx', but this processor runs only" in output_of(program, NEARCLASS_SIMD="mmx")


def test_search_imports_nothing_heavy():
    program = """
        import sys
        heavy = {"scipy", "sklearn", "ot", "torch", "pyarrow", "chardet", "openpyxl", "h5py"}
        print(search(), heavy & set(sys.modules))
    """
    assert output_of(program) == "True set()"


@pytest.mark.parametrize(
    "order", list(itertools.permutations(["torch", "faiss", "nearclass._core"])), ids="-".join
)
def test_beside_torch_and_faiss(order):
    if not all(map(importlib.util.find_spec, order)):
        pytest.skip("torch or faiss is not installed")
    program = """
        torch.ones(300, 300) @ torch.ones(300, 300)
        print(search(n_jobs=2), faiss.knn(points, points, 1)[1][7, 0], search(n_jobs=2))
    """
    assert output_of(program, before=f"import {', '.join(order)}") == "True 7 True"


@linux_only
def test_a_forked_child_can_search():
    program = """
        import multiprocessing
        search(n_jobs=2)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(search, kwds={"n_jobs": 2}).get(60), search(n_jobs=2))
    """
    assert output_of(program) == "True True"


@linux_only
def test_a_child_can_load_the_core_after_its_parent_used_openmp():
    program = """
        import ctypes, multiprocessing
        nothing = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
        try: ctypes.CDLL("libgomp.so.1").GOMP_parallel(nothing, None, 2, 0)
        except OSError: pass
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(search, kwds={"n_jobs": 2}).get(60))
    """
    assert output_of(program) == "True"


@linux_only
@needs_openmp
def test_threads_follow_the_environment_and_n_jobs():
    program = """
        import os
        idle = len(os.listdir("/proc/self/task"))
        for n_jobs in (1, None, 4):
            search(n_jobs=n_jobs)
            print(len(os.listdir("/proc/self/task")) - idle + 1, end=" ")
    """
    assert output_of(program, OMP_NUM_THREADS="3") == "1 3 4"


@needs_openmp
def test_threads_follow_threadpoolctl():
    for limit in (1, 3):
        with threadpool_limits(limit):
            assert _core.config()["threads"] == limit


@pytest.mark.parametrize("method", ["kdtree", "scan"])
def test_many_python_threads_share_an_index(method):
    points = np.random.default_rng(0).random((4000, 6))
    index, batches = nc.Index(points, method), np.split(points + 0.01, 16)
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(index.search, batches))
    np.testing.assert_array_equal(together, [index.search(batch) for batch in batches])


@linux_only
@pytest.mark.parametrize(
    "endless",
    [
        "nc.knn(big, big, n_jobs=2)",
        "nc.knn(big, big, n_jobs=1)",
        "nc.knn(big, big, method='kdtree', n_jobs=2)",
        "nc.kernels.match_kernel([big], [big, big], n_jobs=2)",
    ],
)
def test_ctrl_c_stops_a_call_that_would_take_minutes(endless):
    # The signal comes from a Python thread, so this also shows that the GIL is released.
    program = f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        big = np.random.default_rng(0).random((1_000_000, 32), np.float32)
        nc.kernels, signal.alarm(60)
        threading.Timer(0.7, os.kill, [os.getpid(), signal.SIGINT]).start()
        try: {endless}
        except KeyboardInterrupt: print("stopped", search())
    """
    assert output_of(program) == "stopped True"


@linux_only
def test_a_failed_allocation_is_a_memory_error():
    program = """
        import resource
        big = np.ones((1_000_000, 64), np.float32)
        search(n_jobs=2)
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 100_000_000, -1))
        try: nc.knn(points.repeat(2, axis=1), big, n_jobs=2)
        except MemoryError: print("refused", search(n_jobs=2))
    """
    assert output_of(program) == "refused True"


@linux_only
def test_a_result_larger_than_the_machine_is_refused_at_once():
    points = np.zeros((3_000_000, 1), np.float32)
    with pytest.raises(MemoryError, match="lower k, or search fewer"):
        nc.knn(points, points, k=len(points))


@linux_only
def test_a_thousand_cycles_leave_memory_flat():
    program = """
        import resource
        bags, y = points[:30].reshape(6, 20, 8), [0, 1] * 3
        def peak_after(cycles):
            for _ in range(cycles):
                nc.DANBNN(1, max_iter=1).fit(bags, y).adapt(bags[:3] + 0.1).predict(bags)
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        settled = peak_after(100)
        print(peak_after(1000) - settled)
    """
    assert int(output_of(program, OMP_NUM_THREADS="1")) < 2000  # kilobytes
