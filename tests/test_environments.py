"""Unfriendly surroundings give the right answer or a quick, clear error. Each test has its own process."""

import os
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import nearkin

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's forks, users and limits")

# The smallest kernel, since these tests have to compile it. It prints how often it was loaded instead.
ONE_KERNEL = """
import numpy as np
from nearkin.kernels.metrics.moments import add_products

def use_kernel():
    sums = np.zeros((1, 1))
    add_products(np.full((4, 1), 3.0), sums)
    assert sums == 36
    print(sum(add_products.stats.cache_hits.values()))
"""
DATA = """
import os, signal, threading, time
import numpy as np
import nearkin

X = np.random.default_rng(0).random((20_000, 8))

def check(index):
    assert (index.search(X[:1000], 1)[1][:, 0] == np.arange(1000)).all()
"""
FORK = """
import os, signal

def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""
# Root ignores permissions, so it becomes another user, once everything is imported.
AS_A_USER = """
import os
if os.getuid() == 0:
    os.setuid(65534)
"""


def run(*parts, cwd=None, **environment):
    script = "\n".join(map(textwrap.dedent, parts))
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=cwd, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout.strip()


def test_processes_fill_an_empty_cache_together(tmp_path):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: run(ONE_KERNEL, "use_kernel()", NUMBA_CACHE_DIR=tmp_path), range(3)))
    assert run(ONE_KERNEL, "use_kernel()", NUMBA_CACHE_DIR=tmp_path) == "1"
    assert len(list(tmp_path.glob("*/*"))) == 1


def test_a_damaged_kernel_is_compiled_again(tmp_path):
    run(ONE_KERNEL, "use_kernel()", NUMBA_CACHE_DIR=tmp_path)
    [path] = tmp_path.glob("*/*")
    whole = path.read_bytes()
    for damaged in (b"", whole[:200] + bytes(400) + whole[600:]):
        path.write_bytes(damaged)
        assert run(ONE_KERNEL, "use_kernel()", NUMBA_CACHE_DIR=tmp_path) == "0"
    assert run(ONE_KERNEL, "use_kernel()", NUMBA_CACHE_DIR=tmp_path) == "1"


def test_an_install_with_nowhere_to_cache_compiles_each_time(tmp_path):
    package = tmp_path / "nearkin"
    shutil.copytree(Path(nearkin.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    blocked = package / "kernels" / "__pycache__"
    blocked.touch()  # A file where a folder belongs stops root as well.
    settings = {"cwd": tmp_path, "NUMBA_CACHE_DIR": "", "HOME": blocked, "XDG_CACHE_HOME": blocked}
    assert [run(ONE_KERNEL, "use_kernel()", **settings) for _ in range(2)] == ["0", "0"]

    # With a home it caches there, and a cache that lies in the install is read first.
    run(ONE_KERNEL, "use_kernel()", **settings | {"XDG_CACHE_HOME": tmp_path / "home"})
    blocked.unlink()
    (tmp_path / "home" / "nearkin").rename(blocked)
    blocked.chmod(0o555)
    assert run(ONE_KERNEL, "use_kernel()", **settings) == "1"


def test_a_child_forked_during_compilation_can_compile(tmp_path):
    script = """
    import threading
    from nearkin.kernels.runtime.compiling import on_first_compile

    started = threading.Event()
    with on_first_compile(started.set):
        threading.Thread(target=use_kernel).start()
        started.wait()
    in_child(use_kernel)
    """
    run(ONE_KERNEL, FORK, script, NUMBA_CACHE_DIR=tmp_path)


def test_a_child_forked_while_another_thread_works_gets_whole_models():
    script = """
    index, model = nearkin.Index(X), nearkin.KNeighborsRegressor(1).fit(X, X[:, 0])

    def use_all():
        check(index)
        index.remove(index.add(X + 2))
        assert (model.predict(X[:100]) == X[:100, 0]).all()
        model.remove(model.partial_fit(X + 2, X[:, 0]).kneighbors([X[0] + 2])[1])

    def change_model():
        model.remove(model.partial_fit(X + 2, X[:, 0])._fitted.index.ids[-len(X):])

    def search_anew():
        global index
        check(index := nearkin.Index(X))

    def repeat(work):
        while not done:
            work()

    use_all()
    for work in (search_anew, lambda: index.remove(index.add(X + 2)), change_model):
        done, thread = False, threading.Thread(target=repeat, args=[work], daemon=True)
        thread.start()
        for _ in range(5):
            time.sleep(0.01)
            in_child(use_all)
        done = True
        thread.join()
    """
    run(DATA, FORK, script)


def test_a_thread_can_search_after_the_main_one_has_ended():
    script = """
    def late():
        threading.main_thread().join()
        check(index)
        print("found")

    check(index := nearkin.Index(X, n_jobs=2))
    threading.Thread(target=late).start()
    """
    assert run(DATA, script) == "found"


def test_under_a_memory_cap_what_fits_is_answered_and_the_rest_refused():
    script = """
    import psutil, pytest, resource

    check(index := nearkin.Index(X, n_jobs=1))
    threading.stack_size(2**28)  # So no new thread fits.
    index.n_jobs, cap = 8, psutil.Process().memory_info().vms + 2**27
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for too_large in (
        lambda: index.search(X, 2000),
        lambda: index.within(X[:2000], 9),
        lambda: index.add(np.broadcast_to(1.0, (10**7, 8))),
    ):
        with pytest.raises((MemoryError, ValueError), match="Unable to allocate|of memory"):
            too_large()
    assert len(index) == len(X)
    check(index)
    """
    run(DATA, script)


def test_a_save_that_outgrows_the_disk_names_the_file_and_keeps_the_old_one(tmp_path):
    script = """
    import pytest, resource

    nearkin.save(nearkin.Index(X[:5]), "model")
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    with pytest.raises(OSError, match="too large: 'model'"):
        nearkin.save(nearkin.Index(X), "model")
    """
    run(DATA, script, cwd=tmp_path)
    assert os.listdir(tmp_path) == ["model"]
    assert len(nearkin.load(tmp_path / "model")) == 5


def test_a_write_protected_file_is_not_replaced(tmp_path):
    tmp_path.chmod(0o777)
    script = """
    with pytest.raises(PermissionError, match="model"), replacing("model"):
        pytest.fail("the draft was opened")
    """
    (tmp_path / "model").touch(0o444)
    setup = "import pytest\nfrom nearkin.files.atomic import replacing"
    # Relative paths must stay so, or the refusal could come from the folders above.
    run(setup, AS_A_USER, "os.path.realpath = os.fspath", script, cwd=tmp_path)


def test_a_missing_extra_names_its_install_command():
    script = """
    import sys, pytest, nearkin

    sys.modules["dask"] = None
    with pytest.raises(ModuleNotFoundError, match=r"pip install .*\\[dask\\]"):
        nearkin.distributed
    """
    run(script)


def test_disabling_the_compiler_is_refused_by_name():
    script = """
    import pytest, nearkin

    with pytest.raises(ImportError, match="unset NUMBA_DISABLE_JIT"):
        nearkin.Index([[1.0]])
    """
    run(script, NUMBA_DISABLE_JIT=1)
