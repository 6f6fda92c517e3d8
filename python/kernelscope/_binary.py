"""Finds and runs the binary that was installed with this package. PATH may have another."""

from __future__ import annotations

import functools
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from ._errors import Error, TraceWarning

NAME = "kernelscope"
SITE = Path(__file__).parent.parent
REMEDY = "Install kernelscope again with pip."


def installation() -> metadata.Distribution:
    """The record beside this package. That of an editable install is elsewhere on the path."""
    for found in metadata.distributions(name=NAME, path=[str(SITE), *sys.path]):
        return found
    raise Error(f"the package in {SITE} was copied, not installed, so it has no binary. {REMEDY}")


@functools.cache
def path() -> Path:
    found = installation()
    listed = [str(file) for file in found.files or [] if file.name == NAME]
    # `pip install --target` moves the binary here, and leaves its old place in the record.
    for candidate in [f"bin/{NAME}", *listed]:
        binary = Path(str(found.locate_file(candidate)))
        if binary.is_file():
            return binary.resolve()
    raise Error(f"the binary that was installed with the package in {SITE} is gone. {REMEDY}")


def run(arguments: Sequence[str], folder: str | None, stacklevel: int) -> str:
    """Returns the binary's output. Its warnings point `stacklevel` frames above this one."""
    try:
        done = subprocess.run(
            [path(), *arguments],
            cwd=folder,
            env={**os.environ, "NO_COLOR": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    except OSError as error:
        raise Error(f"cannot start kernelscope: {error}") from error
    if done.returncode < 0:
        raise Error(f"kernelscope was ended by a signal: {signal.strsignal(-done.returncode)}")
    complaints = done.stderr.decode(errors="replace").partition("\nFor more information")[0]
    lines = [line.removeprefix(f"{NAME}: ") for line in complaints.strip().splitlines()]
    if done.returncode != 0:
        message = "\n".join(lines).removeprefix("error: ")
        raise Error(message or f"kernelscope failed with exit status {done.returncode}")
    for line in lines:
        warnings.warn(line.removeprefix("warning: "), TraceWarning, stacklevel=stacklevel + 1)
    return done.stdout.decode()
