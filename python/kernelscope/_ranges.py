"""Named ranges, which the profiler's agent records under `kernelscope run`."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    from ._marks import Marks

    Function = TypeVar("Function", bound=Callable[..., object])


def _attach() -> Marks | None:
    library = os.environ.get("KERNELSCOPE_RANGES")
    if not library:
        return None
    try:
        from ._marks import Marks

        return Marks(library)
    except (ImportError, OSError, AttributeError):
        # The variable can be inherited where its file cannot, as in a container.
        return None


_marks = _attach()


class range:
    """Marks a named part of the program, as a context manager or a decorator.

        with kernelscope.range("forward"):
            loss = model(x)

        @kernelscope.range("step")
        def step(): ...

    It does nothing unless the program runs under `kernelscope run`. One object can be used again,
    within itself, and by several threads.

    A decorated generator or `async` function is in the range only while it runs. Each time that it
    resumes is one range, so the work of its caller and of other tasks is not counted.
    """

    __module__ = "kernelscope"
    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(
                f"a range's name must be a str, not {type(name).__name__}, "
                'as in kernelscope.range("step")'
            )
        self._name = name

    def __repr__(self) -> str:
        return f"kernelscope.range({self._name!r})"

    def __enter__(self) -> None:
        if _marks is not None:
            _marks.begin(self, self._name)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if _marks is not None:
            _marks.end(self)

    def __call__(self, function: Function) -> Function:
        # A wrapper adds a frame and hides a callable's methods. So it is there in every run, or else a
        # program could fail only when it is profiled.
        from ._wrappers import wrapped

        return wrapped(function, lambda: range(self._name))
