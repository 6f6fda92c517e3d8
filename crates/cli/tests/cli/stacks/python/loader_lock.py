"""Makes GPU calls with the GIL, while another thread holds the dynamic linker's lock and waits for the GIL."""

import ctypes
import threading

from gpu import UNCHECKED, allocate_with_gil, arguments

is_inside, is_done = threading.Event(), threading.Event()


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
def visit(*_):
    is_inside.set()
    is_done.wait()
    return 1


allocate_with_gil(*arguments(UNCHECKED))
thread = threading.Thread(target=ctypes.CDLL(None).dl_iterate_phdr, args=(visit, None))
thread.start()
is_inside.wait()
for _ in range(10):
    allocate_with_gil(*arguments(UNCHECKED))
is_done.set()
thread.join()
