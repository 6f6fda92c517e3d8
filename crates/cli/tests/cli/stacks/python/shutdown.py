"""Makes GPU calls while Python shuts down: from a destructor, and from threads whose states are freed."""

import ctypes
import sys
import threading
import time

import gpu

library = ctypes.CDLL(sys.argv[1])


class Last:
    def __init__(self):
        self.allocate, self.wait = gpu.allocate, library.wait_for_calls
        # Modules are gone by then, so the truth is written now.
        code = self.__del__.__code__
        frame = (code.co_filename, gpu.name(code), code.co_firstlineno + 2)
        self.arguments = gpu.truth(frames=[frame])

    def __del__(self):
        self.wait()
        self.allocate(*self.arguments)


def daemon():
    library.call_forever(gpu.allocate, gpu.context)


for _ in range(4):
    threading.Thread(target=daemon, daemon=True).start()
time.sleep(0.01)
sys.last = Last()
