"""What the disk cache leaves behind, and what it never writes."""

import subprocess
import sys

import pytest
from decoding.test_scheduler import VOCABULARY, finish

from yobu.decoding import Scheduler, disk
from yobu.generator import Job
from yobu.request import Sampling
from yobu.testing import ScriptedEngine


class Saving(ScriptedEngine):
    identity, token_bytes, saves = "saving", 1, 0

    def save(self, sequence, length, path):
        self.saves += 1
        path.write_bytes(b"x" * length)


def use(engine):
    scheduler = Scheduler(engine, VOCABULARY)
    finish(scheduler.start(Job(VOCABULARY.encode("x" * 101), Sampling(1), shared=100)))
    scheduler.close()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("YOBU_CACHE", str(tmp_path))
    return tmp_path / "prefixes"


def test_what_a_killed_writer_left_is_removed(folder):
    program = f"""
import os, sys
sys.path[:0] = {sys.path!r}
from decoding.test_disk import VOCABULARY, Saving, use
Saving.save = lambda self, sequence, length, path: (path.write_bytes(b"half"), os.kill(os.getpid(), 9))
use(Saving(VOCABULARY, 200))
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -9
    assert [path.read_bytes() for path in folder.iterdir()] == [b"half"]
    Scheduler(Saving(VOCABULARY, 200), VOCABULARY).close()
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(("cap", "saves"), [(100, 1), (99, 0)])
def test_a_prefix_over_the_cap_is_not_written(folder, monkeypatch, cap, saves):
    monkeypatch.setattr(disk, "MAX_BYTES", cap)
    use(engine := Saving(VOCABULARY, 200))
    assert engine.saves == len(list(folder.glob("*"))) == saves
