"""`python -m kernelscope`. The process becomes the binary, with its exit status and its signals."""

import os
import signal
import sys

from ._binary import path
from ._errors import Error


def main() -> None:
    # Python ignores these at its start, and a profiled program would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    try:
        binary = str(path())
        os.execv(binary, [binary, *sys.argv[1:]])
    except (Error, OSError) as error:
        print(f"kernelscope: {error}", file=sys.stderr)
        # As a shell does for a command that it cannot start.
        sys.exit(127)


if __name__ == "__main__":
    main()
