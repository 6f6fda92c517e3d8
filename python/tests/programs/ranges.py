"""Uses ranges in every way, and prints what it sees. That must not depend on the profiler."""

import asyncio
import contextlib
import copy
import functools
import gc
import inspect
import os
import pickle
import threading
import types
import weakref

import kernelscope
from kernelscope import range as marked


def mark(name):
    with marked(name):
        pass


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except BaseException as error:  # noqa: BLE001
        return f"{type(error).__name__}{error.args}"


def functions():
    @marked("function")
    def recurse(depth: int, *, fail=False):
        """Its words."""
        if fail:
            raise KeyboardInterrupt(depth)
        return recurse(depth - 1) + 1 if depth else 0

    print(recurse(2), outcome(lambda: recurse(7, fail=True)))
    print(recurse.__name__, recurse.__doc__, inspect.signature(recurse))
    mark("after function")

    class Model:
        @marked("method")
        def plain(self):
            return type(self).__name__

        @marked("method")
        @classmethod
        def of_class(cls):
            return cls.__name__

        @marked("method")
        @staticmethod
        def static():
            return 1

    print(Model().plain(), Model().of_class(), Model().static())
    cached = marked("callable")(functools.cache(abs))
    print(cached(-1), hasattr(cached, "cache_info"))
    print([outcome(marked("refused"), it) for it in (Model, property(abs), None)])
    print([outcome(marked, it) for it in (1, b"bytes", None, functions)])
    for twin in (copy.deepcopy(marked("copied")), pickle.loads(pickle.dumps(marked("copied")))):
        with contextlib.ExitStack() as stack:
            stack.enter_context(twin)


def names():
    for name in ["", "nul\0inside", "lone\udc80", "界🚀\n", "long" * 1000]:
        mark(name)


class Item:
    pass


def generators():
    @marked("generator")
    def echo():
        try:
            mark("in generator")
            print((yield Item()))
            yield 2
        except ValueError:
            yield "caught"
        finally:
            mark("in generator")
        return "returned"

    running = echo()
    print(inspect.isgeneratorfunction(echo), weakref.ref(next(running))())
    mark("between")
    print(running.send("sent"), running.throw(ValueError()), outcome(next, running))
    closed = echo()
    next(closed)
    mark("between")
    closed.close()


async def coroutines():
    @types.coroutine
    def pause():
        yield

    @marked("coroutine")
    async def task(result):
        mark("in coroutine")
        await asyncio.sleep(0)
        mark("in coroutine")
        return result

    async def other():
        mark("between")

    print(inspect.iscoroutinefunction(task), await asyncio.gather(task(1), other(), task(2)))
    cancelled = asyncio.ensure_future(task(3))
    await asyncio.sleep(0)
    cancelled.cancel()
    print(await asyncio.gather(cancelled, return_exceptions=True))
    await marked("old coroutine")(pause)()

    shared = marked("shared")

    async def within(name, pauses):
        with shared:
            mark(name)
            for _ in range(pauses):
                await asyncio.sleep(0)
            mark(name)

    await asyncio.gather(within("first task", 1), within("second task", 2))


async def async_generators(kept):
    @marked("async generator")
    async def stream(name):
        try:
            print((yield Item()))
            yield 2
        except ValueError:
            yield "caught"
        finally:
            await asyncio.sleep(0)
            print("closed", name)

    running = stream("ended")
    print(inspect.isasyncgenfunction(stream), weakref.ref(await running.asend(None))())
    mark("between")
    print(await running.asend("sent"), await running.athrow(ValueError()))
    print([it async for it in running])
    # The event loop closes one when it is collected, and the other at its own end.
    cycle, left = [stream("collected")], stream("left")
    cycle.append(cycle)
    kept.append(left)
    await cycle[0].asend(None), await left.asend(None)
    del cycle
    gc.collect()
    for _ in range(10):
        await asyncio.sleep(0)


def threads():
    shared, barrier = marked("thread"), threading.Barrier(4)

    def work():
        for _ in range(50):
            with shared:
                barrier.wait()

    def moved():
        with marked("moved"):
            yield

    def finish():
        # Both threads' first ranges have the same ticket.
        with marked("finisher"):
            list(generator)
            mark("in finisher")

    generator = moved()
    for targets in ([work] * 4, [lambda: next(generator)], [finish]):
        workers = [threading.Thread(target=target) for target in targets]
        for act in (threading.Thread.start, threading.Thread.join):
            list(map(act, workers))


def fork():
    with marked("forking"):
        child = os.fork()
    if child == 0:
        mark("child")
        os._exit(0)
    print(os.waitpid(child, 0)[1])


def until_the_end():
    with kernelscope.range("until the end"):
        yield


functions()
names()
generators()
asyncio.run(coroutines())
still_open = []
asyncio.run(async_generators(still_open))
fork()
threads()
still_open.append(until_the_end())
next(still_open[-1])
