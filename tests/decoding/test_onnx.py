"""The default engine and its caches, on real weights."""

import os
import random
import stat
import subprocess
import sys

import numpy as np
import pytest

import yobu
from yobu.decoding import disk
from yobu.engines import onnx
from yobu.engines.engine import Span
from yobu.engines.onnx.architecture import Architecture
from yobu.engines.onnx.cells import FIRST, Cells
from yobu.engines.onnx.rotation import rotate
from yobu.errors import LoadError
from yobu.events import Done
from yobu.messages import read_messages
from yobu.request import Request, Sampling, ToolSpec

TOOLS = tuple(ToolSpec(f"tool_{n}", f"Does the task numbered {n}.", {"type": "object"}) for n in range(12))


@pytest.mark.parametrize("width", [576, 960, 2048, 50])
def test_the_rotation_is_orthogonal_and_spreads_one_huge_channel(width):
    matrix = rotate(np.eye(width, dtype=np.float32))
    assert np.allclose(matrix @ matrix.T, np.eye(width), atol=1e-5)
    assert np.abs(matrix).max() < 1.5 / np.sqrt(width)


def test_cells_keep_every_sequence_whole_however_full_the_buffer(small_folder):
    cells, chance, truth = Cells(Architecture.read(small_folder), 40), random.Random(0), {}
    for stamp in range(1, 600):
        one, other = chance.sample(range(5), 2)
        length = chance.randrange(len(truth.get(other, ())) + 1)
        if other in truth and chance.random() < 0.4:
            cells.of[one], truth[one] = cells.of[other][:length], truth[other][:length]
        room = min(chance.randint(1, 6), 40 - FIRST - len({value for values in truth.values() for value in values}))
        top = cells.arrange([one, other], room)
        assert top == FIRST + len({*truth.get(one, ()), *truth.get(other, ())})
        values = [10 * stamp + n for n in range(room)]
        cells.buffer[:, :, top : top + room] = np.array(values)[:, None]
        cells.of[one] = np.array([*cells.of.get(one, ()), *range(top, top + room)], np.intp)
        truth[one] = truth.get(one, []) + values
        assert {key: cells.read(held)[-1, -1, :, -1].tolist() for key, held in cells.of.items()} == truth


def test_each_branch_of_a_tree_reads_as_if_alone(small_model, small_folder):
    engine, encode = onnx.open_model(small_folder), small_model.format.vocabulary.encode
    stem, (japan,), (france,), (verb,) = encode("The capital of"), encode(" Japan"), encode(" France"), encode(" is")
    tree = Span(0, 0, [*stem, japan, france, verb, verb], [5, 6], [-1, 0, 1, 2, 2, 3, 4])
    assert engine.forward([tree]).argmax(axis=1).tolist() == encode(" Tokyo Paris")
    engine.commit(0, 3, [1])
    assert engine.forward([Span(0, 4, [verb], [0])]).argmax() == encode(" Paris")[0]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("YOBU_CACHE", str(tmp_path))
    return tmp_path


def answer(folder, scope="", **options):
    async def reply(model):
        request = Request(
            read_messages("Do task 7."), tools=TOOLS, choice="required", sampling=Sampling(16), scope=scope
        )
        return next(
            event.reply for event in [event async for event in model.respond(request)] if isinstance(event, Done)
        )

    with yobu.load(folder, **options) as model:
        return yobu.bridge.block(reply(model))


def flip_a_byte(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        byte = file.read(1)[0]
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 1]))


def test_a_toolset_survives_a_restart_privately_and_is_rebuilt_when_damaged(small_folder, cache, monkeypatch):
    assert answer(small_folder, disk_cache=False).usage.cached_tokens == 0
    assert not (cache / "prefixes").exists()
    first = answer(small_folder)
    (saved,) = (cache / "prefixes").iterdir()
    assert (stat.S_IMODE(saved.stat().st_mode), stat.S_IMODE(saved.parent.stat().st_mode)) == (0o600, 0o700)
    second = answer(small_folder)
    assert (first.usage.cached_tokens, second.calls) == (0, first.calls)
    assert second.usage.cached_tokens > 0.9 * second.usage.prompt_tokens
    flip_a_byte(saved)
    assert [answer(small_folder).usage.cached_tokens for _ in range(2)] == [0, second.usage.cached_tokens]
    monkeypatch.setattr(disk, "MAX_BYTES", saved.stat().st_size + 1)
    assert answer(small_folder, scope="another key").usage.cached_tokens == 0
    assert [path.name != saved.name for path in saved.parent.iterdir()] == [True]


def test_two_processes_convert_one_model_and_damage_is_repaired(small_folder, cache):
    program = [sys.executable, "-c", "import sys, yobu; yobu.load(sys.argv[1])", small_folder]
    with subprocess.Popen(program, stderr=subprocess.PIPE) as killed:
        killed.stderr.read(10)  # the progress bar: it has begun to write
        killed.kill()
    racers = [subprocess.Popen(program, stderr=subprocess.DEVNULL) for _ in range(2)]
    assert [racer.wait() for racer in racers] == [0, 0]
    (entry,) = (path for path in (cache / "models").iterdir() if path.is_dir())
    whole = (entry / "weights").read_bytes()
    flip_a_byte(entry / "weights")
    onnx.open_model(small_folder)
    assert (entry / "weights").read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_named(small_folder, cache):
    (cache / "models").write_text("in the way")
    with pytest.raises(LoadError, match="YOBU_CACHE"):
        yobu.load(small_folder)


def test_weights_for_processors_without_vnni_answer_too(small_folder, cache, monkeypatch):
    monkeypatch.setattr(onnx, "weight_range", lambda: 63)
    with yobu.load(small_folder) as model:
        assert model.complete("The capital of Japan is", max_tokens=1) == " Tokyo"
    assert np.abs(np.fromfile(next(cache.glob("models/*/weights")), np.int8)[1 << 16 :][:400_000]).max() == 63


def test_telemetry_is_off_before_onnx_runtime_loads_and_it_stores_no_device_id(small_folder, tmp_path):
    program = """
import os, sys
seen = []
sys.addaudithook(lambda event, arguments: event == "import" and arguments[0] == "onnxruntime"
                 and seen.append(os.environ.get("ORT_DISABLE_TELEMETRY")))
import yobu
yobu.load(sys.argv[1]).complete("Hello", max_tokens=1)
print(seen)
"""
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "YOBU_CACHE": str(yobu.storage.cache_folder(""))}
    done = subprocess.run([sys.executable, "-c", program, small_folder], env=home, capture_output=True, text=True)
    assert done.stdout == "['1']\n", done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_is_named_and_leaves_no_half_model(small_folder, cache):
    program = """
import resource, sys
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
from yobu.cli import main
sys.exit(main(["ask", sys.argv[1], "Hello"]))
"""
    done = subprocess.run([sys.executable, "-c", program, small_folder], capture_output=True, text=True)
    assert (done.returncode, "Cannot convert the model" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    assert [path for path in (cache / "models").iterdir() if path.is_dir()] == []
