"""Reads traces by running the binary's `report` and `export`."""

from __future__ import annotations

import html
import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Union

from . import _binary

if TYPE_CHECKING:
    import pyarrow
    from typing_extensions import Unpack

By = Literal["name", "variant", "queue", "process", "rank", "thread", "site", "operator", "module"]
Steps = Union[int, str, tuple[int, int], None]


class Window(TypedDict, total=False):
    """The command line's options for a part of the run."""

    from_: str | None
    to: str | None
    range: str | None
    steps: Steps


def window_options(window: Window) -> list[str]:
    options = []
    for keyword, value in window.items():
        if keyword not in Window.__annotations__:
            known = ", ".join(Window.__annotations__)
            raise TypeError(f"unexpected keyword argument {keyword!r}; a window has {known}")
        if value is not None:
            text = "..".join(map(str, value)) if isinstance(value, (tuple, list)) else value
            options.append(f"--{keyword.rstrip('_')}={text}")
    return options


@dataclass(frozen=True)
class Page:
    """The HTML report. A notebook shows it inline."""

    html: str = field(repr=False)
    height: int

    def _repr_html_(self) -> str:
        # Without allow-same-origin, the page's scripts cannot reach the notebook.
        return (
            f'<iframe title="kernelscope report" sandbox="allow-scripts" '
            f'style="width: 100%; height: {self.height:d}px; border: 0" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )


class Run:
    """One or more traces, read as one run. A notebook shows its page.

    Each method reads the traces anew, and takes these keywords for a part of the run:

        from_, to   a time or a kernel's nth launch, such as "1.5s" or "scale#10"
        range       the name of a range, or "name#3" for its third occurrence
        steps       "steady", a step such as 120, or the first and last, such as (10, 20)

    If the binary fails, a method raises `kernelscope.Error` with the binary's message.
    """

    def __init__(self, *paths: str | os.PathLike[str]) -> None:
        if not paths:
            raise TypeError("give the path of at least one trace")
        self.paths = tuple(map(os.fsdecode, paths))
        for path in self.paths:
            os.stat(path)
        # The program may change its folder before it reads the traces.
        self._folder = None if all(map(os.path.isabs, self.paths)) else os.getcwd()

    def __repr__(self) -> str:
        return f"kernelscope.open({', '.join(map(repr, self.paths))})"

    def _repr_html_(self) -> str:
        return self.page()._repr_html_()

    def _run(self, command: list[str], window: Window, embed_source: bool = False) -> str:
        options = window_options(window) + (["--embed-source"] if embed_source else [])
        return _binary.run([*command, *options, "--", *self.paths], self._folder, stacklevel=3)

    def report(self, *, by: By = "name", **window: Unpack[Window]) -> dict[str, Any]:
        """The report, with the keys of `kernelscope report --format json`."""
        text = self._run(["report", "--format=json", f"--by={by}"], window)
        report: dict[str, Any] = json.loads(text)
        return report

    def markdown(
        self, *, by: By = "name", embed_source: bool = False, **window: Unpack[Window]
    ) -> str:
        """The answer in at most 8,000 characters, to print or to paste."""
        return self._run(["report", "--format=markdown", f"--by={by}"], window, embed_source)

    def page(
        self,
        *,
        by: By = "name",
        embed_source: bool = False,
        height: int = 800,
        **window: Unpack[Window],
    ) -> Page:
        """The HTML report, which a notebook shows `height` pixels high."""
        text = self._run(["report", "--format=html", f"--by={by}"], window, embed_source)
        return Page(text, int(height))

    def events(
        self, *, columns: Sequence[str] | None = None, **window: Unpack[Window]
    ) -> pyarrow.Table:
        """The events, with the columns of `kernelscope export --format parquet`.

        The table is in memory, so give `columns` or a window for a run of millions of events.
        """
        try:
            from pyarrow import parquet
        except ModuleNotFoundError as error:
            message = "events() needs pyarrow: pip install pyarrow"
            raise ModuleNotFoundError(message, name="pyarrow") from error
        with tempfile.TemporaryDirectory(prefix="kernelscope-") as folder:
            path = os.path.join(folder, "events.parquet")
            self._run(["export", f"--output={path}"], window)
            with parquet.ParquetFile(path) as file:
                known = file.schema_arrow.names
                wanted = [columns] if isinstance(columns, str) else columns and list(columns)
                # pyarrow would leave an unknown column out without a word.
                for name in wanted or []:
                    if name not in known:
                        raise ValueError(f"no column is named {name!r}; choose from {known}")
                return file.read(columns=wanted)


def open(*paths: str | os.PathLike[str]) -> Run:
    """Opens traces of kernelscope or of PyTorch's profiler. Several are read as one run."""
    return Run(*paths)
