"""Calls the agent's functions for ranges. Only a profiled program imports this."""

from __future__ import annotations

import ctypes
import sys
import threading


class Ticket(ctypes.c_uint64):
    """ctypes leaves a subclass as it is, so a ticket goes back to the agent with all its bits."""


class OpenRanges(threading.local):
    """A ticket is valid only on its own thread."""

    def __init__(self) -> None:
        # For each owner, the id of the frame that began each of its ranges, and the ticket.
        self.tickets: dict[object, list[tuple[int, Ticket]]] = {}


def is_being_compiled() -> bool:
    """Whether torch.compile is tracing the caller. A call of the agent would break its graph."""
    is_compiling = getattr(sys.modules.get("torch.compiler"), "is_dynamo_compiling", None)
    return is_compiling is not None and bool(is_compiling())


class Marks:
    def __init__(self, library: str) -> None:
        # PyDLL keeps the GIL. Releasing it would let other threads run where they would not have.
        agent = ctypes.PyDLL(library)
        self._begin, self._end = agent.kernelscope_begin, agent.kernelscope_end_ticket
        # With `argtypes`, ctypes would turn a RecursionError into an error of its own.
        self._begin.restype, self._end.restype = Ticket, None
        self._open = OpenRanges()

    def begin(self, owner: object, name: str) -> None:
        """The caller is `owner.__enter__`."""
        if is_being_compiled():
            return
        encoded = str.encode(name, errors="backslashreplace").replace(b"\0", b"\\x00")
        self._open.tickets.setdefault(owner, []).append((user_frame(), self._begin(encoded)))

    def end(self, owner: object) -> None:
        """The caller is `owner.__exit__`. It does nothing on a thread that did not begin."""
        if is_being_compiled():
            return
        tickets = self._open.tickets.pop(owner, None)
        if not tickets:
            return
        position = len(tickets) - 1
        if position:
            self._open.tickets[owner] = tickets
            # Tasks that share an owner end their ranges in any order, each in its own frame.
            frame = user_frame()
            own = [index for index, (began_in, _) in enumerate(tickets) if began_in == frame]
            position = own[-1] if own else position
        self._end(tickets.pop(position)[1])


def user_frame() -> int:
    """The id of the frame with the `with` statement. There is none if C code is the caller."""
    return id(sys._getframe(2).f_back)
