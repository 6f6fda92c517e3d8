"""The package's exception and warning."""


class Error(Exception):
    """The kernelscope binary failed, or is missing. The message says why."""

    __module__ = "kernelscope"


class TraceWarning(UserWarning):
    """The kernelscope binary gave a result with a warning, such as that events were dropped."""

    __module__ = "kernelscope"
