"""Makes a GPU call from each kind of Python frame."""

# ruff: noqa: S102
import asyncio
import atexit
import contextlib
import ctypes
import gc
import itertools
import os
import signal
import sys
import threading
import weakref

import gpu
from gpu import allocate, allocate_with_gil, truth


def plain():
    allocate(*truth())


def forks():
    plain()
    if os.fork() == 0:
        gpu.sizes = itertools.count(1_000_000)
        plain()
        os._exit(0)
    assert os.wait()[1] == 0


def functions():
    class Outer:
        allocate(*truth())

        def __init__(self):
            allocate_with_gil(*truth())

        @property
        def value(self):
            return sorted([0], key=lambda _: [allocate(*truth()) for _ in range(2)])

        def __getitem__(self, index):
            return plain()

    # Python specialises a call after a few runs, and then has frames of its own around some.
    for _ in range(20):
        max(
            0,
            len(Outer().value),
            Outer()[0] or 0,
        )
    with contextlib.ExitStack() as stack:
        stack.callback(plain)
    try:
        with contextlib.suppress(KeyError):
            raise KeyError
    finally:
        allocate(*truth())


def generators():
    def inner():
        try:
            yield allocate(*truth())
        finally:
            allocate(*truth())

    def outer():
        yield from inner()

    async def child():
        await asyncio.sleep(0)
        allocate(*truth())

    async def parent():
        await child()
        await asyncio.gather(child(), child())

    list(outer())
    for end in [lambda it: it.close(), lambda it: it.throw(KeyError)]:
        started = outer()
        next(started)
        with contextlib.suppress(KeyError):
            end(started)
    asyncio.run(parent())


def recurse(depth):
    return recurse(depth - 1) if depth else allocate(*truth())


def threads():
    barrier = threading.Barrier(8)

    def work(depth):
        # Without the GIL, each thread that is alive has its own copy of the bytecode.
        barrier.wait()
        for _ in range(10):
            recurse(depth)
        barrier.wait()

    workers = [threading.Thread(target=work, args=[depth]) for depth in range(8)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def recursion():
    for depth in [300, 508, 509, 510, 700]:
        recurse(depth)


def callbacks(depth=2):
    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def compare(left, right):
        if depth:
            callbacks(depth - 1)
        allocate(*truth(qsort_calls=3 - depth))
        return 0

    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), ctypes.c_size_t(2), ctypes.c_size_t(4), compare)


def run(source, file):
    scope = {"allocate": allocate, "truth": truth}
    exec(compile(source, file, "exec"), scope)
    # Without the cycle, the next code objects get the same addresses.
    scope.clear()


def new_code():
    for number in range(30):
        source = "def f{}():\n{}    allocate(*truth())\nf{}()"
        run(source.format(number, "", number), "<name>")
        run(source.format(0, "", 0), f"<file {number}>")
        run(source.format(0, "\n" * number, 0), "<line>")
        gc.collect(0)
    for _ in range(1000):
        exec(compile("allocate(*gpu.arguments(gpu.UNCHECKED))", "<same>", "exec"))


def line_tables():
    gap, wide = "\n" * 5000, "x = [" + "str(1), " * 200 + "]\n"
    call = "allocate(*truth())\n"
    run(f"{call}{gap}{call}{wide}{call}for _ in [{gap}str()]:\n {call}{gap} {call}", "<long>")


def names():
    class Text(str):
        pass

    for file in ["é.py", "模型.py", "🙂.py", "\udcff.py", "\udcc3\udca9.py", 'a\n"b']:
        run("def größe_模型():\n allocate(*truth())\ngröße_模型()", file)
    for file in [Text("subclass.py"), Text("模型"), "\ud800", ""]:
        exec(plain.__code__.replace(co_filename=file))


def tracing():
    def tracer(frame, event, argument):
        if frame.f_code is plain.__code__:
            allocate(*truth())
            return tracer

    for install in [sys.settrace, sys.setprofile]:
        install(tracer)
        plain()
        install(None)
    if hasattr(sys, "monitoring"):
        monitoring, events = sys.monitoring, sys.monitoring.events
        monitoring.use_tool_id(2, "test")
        for event in [events.PY_START, events.LINE, events.INSTRUCTION]:
            monitoring.register_callback(2, event, lambda *_: allocate(*truth()))
            monitoring.set_local_events(2, plain.__code__, event)
            plain()
        monitoring.set_local_events(2, plain.__code__, 0)


class Dying:
    def __del__(self):
        allocate(*truth())


def destructors():
    def holds():
        _ = Dying()

    holds()
    weakref.finalize(Dying(), plain)
    weakref.finalize(compile("0", "", "eval"), plain)
    signal.signal(signal.SIGUSR1, lambda *_: plain())
    signal.raise_signal(signal.SIGUSR1)


def incomplete_frames():
    """Making a cell or a generator can start a collection before the frame's first instruction."""

    def has_cells(first, second):
        yield lambda: first + second

    thresholds = gc.get_threshold()
    gc.callbacks.append(lambda *_: gpu.lock.locked() or allocate(*truth()))
    gc.set_threshold(1)
    kept = [has_cells(1, 2) for _ in range(10)]
    gc.set_threshold(*thresholds)
    gc.callbacks.clear()
    return kept


allocate(*truth())
forks()
functions()
generators()
threads()
recursion()
callbacks()
new_code()
line_tables()
names()
tracing()
destructors()
incomplete_frames()
atexit.register(plain)
