"""The cache of compiled loops is never stale, never trusted when damaged, and never needed."""

import ctypes
import gc
import runpy
import signal
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import config, event

from separatrix.matrix.compiled import code_cache, jit


@pytest.fixture
def loop(tmp_path, monkeypatch):
    """Makes a tiny loop afresh, as a new process would. Its constant stands for one from another file."""
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "tiny.py").write_text("def add(x):\n    return x + STEP\n")

    def make(step=1):
        return jit._compile(runpy.run_path(str(tmp_path / "tiny.py"), {"STEP": step}, "math")["add"])

    return make


def entries(folder):
    return list(folder.rglob("*.nb[ic]"))


def test_each_signature_is_compiled_once(loop):
    first, second = loop(), loop()
    assert (first(1), first(0.5), second(0.5), second(1)) == (2, 1.5, 1.5, 2)
    assert (len(second.stats.cache_hits), len(second.stats.cache_misses)) == (2, 0)


def test_the_stamp_follows_the_contents_of_every_source_file(tmp_path):
    (tmp_path / "deep").mkdir()
    stamps = []
    for text in "A = 1", "A = 2", "A = 1":
        (tmp_path / "deep" / "helper.py").write_text(text)
        stamps.append(code_cache.source_stamp(tmp_path))
    assert stamps[0] == stamps[2] != stamps[1]


def test_other_source_compiles_again_and_clears_the_old_entries(loop, tmp_path, monkeypatch):
    assert loop(1)(1) == 2
    entries(tmp_path)[0].with_name("removed.loop-1.py311.nbi").touch()
    monkeypatch.setattr(code_cache, "_STAMP", "upgraded")
    assert loop(5)(1) == 6
    assert len(entries(tmp_path)) == 1


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda whole: whole[:500], lambda whole: whole[:900] + bytes(64) + whole[964:]]
)
def test_a_damaged_entry_is_made_again(loop, tmp_path, damage):
    loop()(1)
    (path,) = entries(tmp_path)
    path.write_bytes(damage(path.read_bytes().replace(bytes(64), b"1" * 64)))
    second, third = loop(), loop()
    assert second(1) == third(1) == 2
    assert second.stats.cache_misses and third.stats.cache_hits


def test_a_full_disk_is_done_without(loop, tmp_path, monkeypatch):
    def fill(path, _):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    assert loop()(1) == 2
    assert not entries(tmp_path)


def test_ctrl_c_inside_a_callback_of_the_compiler_is_raised(loop):
    class Interrupter(event.Listener):
        def on_start(self, _):
            ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()

        def on_end(self, _): ...

    add, before = loop(), signal.signal(signal.SIGINT, signal.default_int_handler)
    with event.install_listener("numba:compile", Interrupter()), pytest.raises(KeyboardInterrupt):
        add(1)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert add(1) == 2


@jit.jit
@jit.borrowing
def _entry(values, place):
    return values[place]


def test_a_helper_is_compiled_once_for_all_constants_and_can_still_be_called_itself():
    values = np.array([1.0, 2.0, 4.0])
    ends = numba.njit(lambda values: _entry(values, 0) + _entry(values, 2))
    assert ends(values) == 5
    assert (len(_entry.signatures), len(_entry._twin.signatures)) == (0, 1)
    assert _entry(values, 1) == 2
    assert gc.isenabled()
