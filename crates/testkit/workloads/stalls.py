"""Loops that leave the device idle for a known cause. Prints how long the cause lasted, and its line.

usage: python stalls.py CAUSE [LIBRARY]
The kernels come from pyopencl, or from the library that is built from stalls.c.
"""

import contextlib
import ctypes
import gc
import hashlib
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator

STEPS = 30
PAUSE = 0.03
SOURCE = "kernel void tick(global float *x) { x[get_global_id(0)] += %d; }"
truth = {"ns": 0, "waited_ns": 0}


def waited_ns() -> int:
    with open("/proc/thread-self/schedstat") as file:
        return int(file.read().split()[1])


@contextlib.contextmanager
def planted() -> Iterator[None]:
    """Times the line after the caller's, with the time that the thread lacks a processor apart."""
    truth["line"] = sys._getframe(2).f_lineno + 1
    waited, began = waited_ns(), time.perf_counter_ns()
    yield
    ns, waited = time.perf_counter_ns() - began, waited_ns() - waited
    truth["ns"] += ns - waited
    truth["waited_ns"] += waited


def host_compute(step: Callable[[], None]) -> None:
    for _ in range(STEPS):
        step()
        with planted():
            sum(range(3_000_000))


def sleep(step: Callable[[], None]) -> None:
    for _ in range(STEPS):
        with planted():
            time.sleep(PAUSE)
        step()


def io(step: Callable[[], None]) -> None:
    echo = f"while read line; do sleep {PAUSE}; echo; done"
    with subprocess.Popen(
        ["sh", "-c", echo], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as child:
        for _ in range(STEPS):
            step()
            child.stdin.write(b"\n")
            with planted():
                child.stdout.read(1)


def cached_writes(step: Callable[[], None]) -> None:
    data = bytes(64 << 20)
    for _ in range(STEPS):
        step()
        file = os.memfd_create("written")
        with planted():
            os.write(file, data)
        os.close(file)


def before_a_read(step: Callable[[], None]) -> None:
    file, data = os.memfd_create("read"), bytearray(3 << 20)
    os.write(file, data)
    for _ in range(4 * STEPS):
        step()
        with planted():
            sum(range(800_000))
        os.preadv(file, [data], 0)


def beside_a_collector(step: Callable[[], None]) -> None:
    """The main thread computes without the GIL, while another thread collects garbage."""
    kept, data = [[] for _ in range(1_000_000)], bytes(200 << 20)
    for _ in range(6):
        step()
        collector = threading.Timer(0.01, gc.collect)
        collector.start()
        with planted():
            hashlib.sha512(data)
        collector.join()
    step()
    kept.clear()


def dying_code(step: Callable[[], None]) -> None:
    """Strings take the memory of code objects that have just run."""
    code = compile("for _ in range(40): pass", "", "exec")
    for number in range(300_000):
        names = {
            "co_filename": f"generated_{number % 5:06}",
            "co_name": f"fn_generated_{number % 5:03}",
        }
        exec(code.replace(**names))  # noqa: S102
        del names
        "".join([f"SECRET_token_{it:03}" for it in range(6)])
        if number % 10_000 == 0:
            step()


def uneven_sleep(step: Callable[[], None]) -> None:
    for number in range(1, 62):
        step()
        time.sleep(10 * PAUSE if number % 10 == 0 else PAUSE)


def lock(step: Callable[[], None]) -> None:
    for _ in range(STEPS):
        step()
        held = threading.Lock()
        held.acquire()
        threading.Timer(PAUSE, held.release).start()
        with planted():
            held.acquire()


def garbage_collection(step: Callable[[], None]) -> None:
    kept = [[] for _ in range(2_000_000)]
    for _ in range(STEPS):
        step()
        with planted():
            gc.collect()
    kept.clear()


def descheduled(step: Callable[[], None]) -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    spin = ["sh", "-c", "while kill -0 $PPID; do :; done"]
    rivals = [subprocess.Popen(spin, stderr=subprocess.DEVNULL) for _ in range(3)]
    for _ in range(STEPS):
        step()
        with planted():
            sum(range(1_500_000))
    for rival in rivals:
        rival.terminate()
        rival.wait()
    truth["ns"] = truth["waited_ns"]


class SlowDataLoader:
    def __next__(self) -> None:
        with planted():
            time.sleep(PAUSE)


def data_loading(step: Callable[[], None]) -> None:
    for _ in range(STEPS):
        next(SlowDataLoader())
        step()


def checkpoint(step: Callable[[], None]) -> None:
    for number in range(1, 42):
        if number % 10 == 0:
            with planted():
                time.sleep(10 * PAUSE)
        step()


def beside_a_waiting_thread(step: Callable[[], None]) -> None:
    """A helper thread is in a wait all along, for a command that an event holds back."""
    import pyopencl as cl

    queue = cl.CommandQueue(cl.create_some_context(False))
    gate = cl.UserEvent(queue.context)
    helper = threading.Thread(target=cl.enqueue_marker(queue, [gate]).wait)
    helper.start()
    host_compute(step)
    gate.set_status(cl.command_execution_status.COMPLETE)
    helper.join()


def compilation(step: Callable[[], None]) -> None:
    import pyopencl as cl

    context = cl.create_some_context(False)
    for number in range(STEPS // 3):
        program = cl._cl._Program(context, SOURCE % (time.time_ns() + number))
        with planted():
            program._build(b"")
        step()


def sync(step: Callable[[], None]) -> None:
    import numpy as np
    import pyopencl as cl

    queue = cl.CommandQueue(cl.create_some_context(False))
    buffer, value = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4), np.zeros(1, "f")
    for _ in range(10 * STEPS):
        step()
        with planted():
            [cl.enqueue_copy(queue, value, buffer) for _ in range(40)]


def no_loop(step: Callable[[], None]) -> None:
    step()
    with planted():
        time.sleep(20 * PAUSE)
    step()


def array_loop(_: Callable[[], None]) -> None:
    """Four tiny kernels a step, with an allocation for each temporary."""
    import numpy as np
    import pyopencl as cl
    import pyopencl.array

    queue = cl.CommandQueue(cl.create_some_context(False))
    x, g = (cl.array.to_device(queue, np.ones(256, "f")) for _ in range(2))
    for number in range(3000):
        x = x - np.float32(0.01) * (x * g + g)
        if number % 10 == 9:
            queue.finish()


def pyopencl_step() -> Callable[[], None]:
    import pyopencl as cl

    queue = cl.CommandQueue(cl.create_some_context(False))
    tick = cl.Program(queue.context, SOURCE % 1).build().tick
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 256)
    return lambda: tick(queue, (64,), None, buffer).wait()


globals()[sys.argv[1]](ctypes.CDLL(sys.argv[2]).step if sys.argv[2:] else pyopencl_step())
print(json.dumps(truth))
