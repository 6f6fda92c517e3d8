"""Wraps each kind of function so that it is within a context manager whenever it runs."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., object])
# torch.compile can enter only a context manager that was made within the code that it traces.
Context = Callable[[], AbstractContextManager[None]]


class Resumed(Generator[Any, Any, Any]):
    """Stands for a generator or an awaitable, and enters the context each time that it resumes."""

    def __init__(self, inner: Any, context: Context) -> None:
        self._inner, self._context = inner, context

    def __await__(self) -> Resumed:
        return self

    def send(self, value: Any, /) -> Any:
        with self._context():
            return self._inner.send(value)

    def throw(self, *error: Any) -> Any:
        with self._context():
            return self._inner.throw(*error)

    def close(self) -> None:
        with self._context():
            self._inner.close()


def first_step(generator: AsyncGenerator[Any, Any]) -> Any:
    """Starts `generator` unknown to the event loop, which would close it and its wrapper at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def wrapper_of(function: Callable[..., Any], context: Context) -> Callable[..., Any]:
    """A function of the same kind, since frameworks ask `inspect` how to call one."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        with context():
            return function(*arguments, **keywords)

    def generator(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        return (yield from Resumed(function(*arguments, **keywords), context))

    async def coroutine(*arguments: Any, **keywords: Any) -> Any:
        return await Resumed(function(*arguments, **keywords), context)

    async def async_generator(*arguments: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*arguments, **keywords)
        step = first_step(inner)
        while True:
            try:
                # A variable would keep the item alive while this generator is suspended.
                items = [await Resumed(step, context)]
            except StopAsyncIteration:
                return
            try:
                step = inner.asend((yield items.pop()))
            except BaseException as error:  # noqa: BLE001 (the inner generator gets it)
                step = inner.athrow(error)

    if inspect.iscoroutinefunction(function):
        return coroutine
    if inspect.isasyncgenfunction(function):
        return async_generator
    if not inspect.isgeneratorfunction(function):
        return call
    flags = getattr(getattr(function, "__code__", None), "co_flags", 0)
    return types.coroutine(generator) if flags & inspect.CO_ITERABLE_COROUTINE else generator


@functools.lru_cache(maxsize=4096)
def copy_for(_wrapped: types.CodeType | None, code: types.CodeType) -> types.CodeType:
    """torch.compile limits the compilations of each code object, so wrappers must not share one."""
    return code.replace()


def wrapped(function: Function, context: Context) -> Function:
    if isinstance(function, (staticmethod, classmethod)):
        return cast(Function, type(function)(wrapped(function.__func__, context)))
    if isinstance(function, type) or not callable(function):
        what = "a class" if isinstance(function, type) else f"a {type(function).__name__}"
        raise TypeError(f"{context()!r} decorates a function or a method, not {what}")
    wrapper = wrapper_of(function, context)
    wrapper.__code__ = copy_for(getattr(function, "__code__", None), wrapper.__code__)
    return cast(Function, functools.wraps(function)(wrapper))
