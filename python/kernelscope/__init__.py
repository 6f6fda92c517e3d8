"""kernelscope, the GPU profiler, from Python.

`range` marks parts of a program for `kernelscope run`, and `open` reads the traces.
"""

from ._errors import Error, TraceWarning
from ._ranges import range

# A program that only marks ranges does not pay for the reader's imports, or for typing's.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._reading import Page, Run, open

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name in __all__:
            from . import _reading

            return getattr(_reading, name)
        if name == "__version__":
            from ._binary import installation

            return installation().version
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = ["Error", "Page", "Run", "TraceWarning", "open", "range"]
