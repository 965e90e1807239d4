"""A model's life in its process: forks, the garbage collector, and what it keeps between requests."""

import gc
import subprocess
import sys
import threading
import weakref

from yobu.testing import scripted_model


def run(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_forked_child_is_told_at_once_and_can_load_its_own():
    output = run("""
import os, yobu
from yobu.testing import scripted_model
async def later(): return 1
call = '<tool_call>\\n{"name": "later", "arguments": {}}\\n</tool_call>'
model = scripted_model(call, "Parent.")
model.run("Go.", [later])  # starts the background loop
if os.fork():
    os.wait()
    print(model.chat("Hi.").text)
else:
    try:
        model.chat("Hi.")
    except yobu.GenerationError as error:
        print(error)
    print(scripted_model(call, "Child.").run("Go.", [later]).text)
""")
    refusal, *replies = output.splitlines()
    assert "after a fork" in refusal and replies == ["Child.", "Parent."]


def test_a_model_that_nothing_refers_to_is_freed():
    before, model = set(threading.enumerate()), scripted_model("Hi.")
    model.chat("Hello.", [{"name": "f"}])
    threads = [thread for thread in set(threading.enumerate()) - before if thread.name == "yobu-scheduler"]
    engine = weakref.ref(model.generator.engine)
    del model
    assert [thread.is_alive() for thread in threads] == [False]
    gc.collect()
    assert engine() is None


def test_a_stream_keeps_its_model_alive():
    events = scripted_model("Hello.").stream("Hi.")
    gc.collect()
    assert list(events)[-1].reply.text == "Hello."


def test_memory_levels_off_under_ever_new_toolsets():
    output = run("""
import psutil
from yobu.testing import scripted_model
model = scripted_model("Fine.", context=40_000)
for n in range(150):
    schema = {"properties": {"city": {"enum": [f"{n}-{city}" for city in range(2000)]}}}
    model.chat("Hi.", [{"name": "go", "parameters": schema}], max_tokens=1)
    if n in (74, 149):
        print(psutil.Process().memory_info().rss)
""")
    halfway, end = map(int, output.split())
    assert end - halfway < 10 << 20
