"""A kernel cache in any state costs a compilation at most."""

import errno
import sys
from pathlib import Path

import numpy as np
import pytest

from dist_engine_launch.diagnosis.findings import Verdict
from dist_engine_launch.diagnosis.kernels import check_numba_cache
from dist_engine_ops.loops import cache, cache_files, compiler, notices, processor, updates


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    """The two folders that the cache may use."""
    candidates = [tmp_path / "first", tmp_path / "second"]
    monkeypatch.setattr(cache_files, "candidate_folders", lambda: candidates)
    monkeypatch.setattr(notices, "warned", {})
    cache.folders.cache_clear()
    yield candidates
    cache.folders.cache_clear()


def compiles():
    """Run a loop as a new process would, and say whether it had to be compiled."""
    cache.folders.cache_clear()
    sgd = compiler.loop(updates.sgd.py_func)
    sgd(values := np.ones(3), np.arange(3.0), np.array([0.5, 0]))
    assert values.tolist() == [1, 0.5, 0]
    return not sgd.stats.cache_hits


def refuse_writes(monkeypatch, *folders):
    """Permissions would not stop root."""
    real = cache_files.why_unwritable
    monkeypatch.setattr(cache_files, "why_unwritable", lambda each: "Read-only" if each in folders else real(each))


def test_any_damage_to_an_entry_is_noticed(tmp_path):
    cache_files.write_entry(path := tmp_path / "one.nbc", b"machine code")
    assert cache_files.read_entry(path) == b"machine code"
    sound = path.read_bytes()
    flipped = [sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :] for at in range(len(sound))]
    for content in [*flipped, *(sound[:length] for length in range(len(sound))), sound + b"\0", bytes(len(sound))]:
        path.write_bytes(content)
        assert not cache_files.is_sound(path)
    (other := tmp_path / "other.nbc").write_bytes(sound)
    assert not cache_files.is_sound(other)


def test_a_damaged_entry_is_found_by_the_doctor_and_rebuilt_by_a_run(folders, capsys):
    assert compiles()
    (entry,) = cache.entries_in(folders[0])
    entry.write_bytes(entry.read_bytes()[:-1])
    finding = check_numba_cache()
    assert finding.verdict is Verdict.WARN and f"1 damaged or unreadable file in {folders[0]}" in finding.text
    assert (compiles(), compiles()) == (True, False)
    assert f"warning: {entry} is damaged" in capsys.readouterr().err
    assert check_numba_cache().verdict is Verdict.OK


def test_an_entry_that_can_be_neither_read_nor_replaced_is_done_without(folders, capsys):
    assert compiles()
    (entry,) = cache.entries_in(folders[0])
    entry.unlink()
    entry.mkdir()
    assert compiles()
    assert "cannot be read" in capsys.readouterr().err
    assert list(folders[0].iterdir()) == [entry]


def test_a_read_only_folder_is_still_read_and_another_processor_has_its_own_entries(folders, monkeypatch):
    assert compiles()
    refuse_writes(monkeypatch, folders[0])
    assert not compiles()
    monkeypatch.setattr(processor, "TARGET", (*processor.TARGET[:2], "+other"))
    assert (compiles(), compiles()) == (True, False)
    assert [len(cache.entries_in(folder)) for folder in folders] == [1, 1]


def test_the_doctor_names_folders_that_cannot_be_written(folders, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(folders[0]))
    for refusing, words in ((folders[:1], f"kernels go to {folders[1]}"), (folders, "every run compiles")):
        refuse_writes(monkeypatch, *refusing)
        cache.folders.cache_clear()
        finding = check_numba_cache()
        assert finding.verdict is Verdict.WARN and words in finding.text


def test_a_disk_that_fills_up_costs_a_warning(monkeypatch, capsys):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail)
    assert compiles()
    assert "cannot keep compiled kernels" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["_reduce", "_rebuild"])
def test_a_missing_private_name_of_numbas_costs_a_warning(name, monkeypatch, capsys):
    monkeypatch.delattr(f"numba.core.compiler.CompileResult.{name}")
    assert compiles() and compiles()
    assert capsys.readouterr().err.count("the kernel cache cannot be used") == 1
    assert name in check_numba_cache().text


def test_an_unknown_processor_goes_without_the_cache(folders, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "numba.core.registry", None)
        monkeypatch.setattr(processor, "TARGET", processor.find_target())
    assert compiles() and not cache.entries_in(folders[0])
    assert "the processor is unknown" in capsys.readouterr().err
