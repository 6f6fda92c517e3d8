"""A GPU call whose size numbers it: `allocate(*truth())`. Each truth is a line of JSON."""

import ctypes
import itertools
import json
import os
import sys
import threading
import traceback
from ctypes import byref, c_size_t, c_void_p

opencl = ctypes.CDLL("libOpenCL.so.1")
platform, device = c_void_p(), c_void_p()
assert opencl.clGetPlatformIDs(1, byref(platform), None) == 0
assert opencl.clGetDeviceIDs(platform, c_size_t(0xFFFFFFFF), 1, byref(device), None) == 0
opencl.clCreateContext.restype = c_void_p
context = c_void_p(opencl.clCreateContext(None, 1, byref(device), None, None, None))

allocate = opencl.clCreateBuffer
allocate_with_gil = ctypes.PyDLL("libOpenCL.so.1").clCreateBuffer

UNCHECKED = 1
sizes = itertools.count(UNCHECKED + 1)
lock = threading.Lock()


def arguments(size):
    return context, c_size_t(1), c_size_t(size), None, None


def name(code):
    return getattr(code, "co_qualname", code.co_name)


def text(file):
    try:
        return file.encode(errors="surrogateescape").decode(errors="replace")
    except UnicodeEncodeError:
        return "".join("\ufffd" if "\ud800" <= it <= "\udfff" else it for it in file)


def truth(module=None, **more):
    """Prints the caller's stack, innermost frame first, and gives the arguments of `allocate`."""
    stack = traceback.walk_stack(sys._getframe(1))
    frames = [(text(it.f_code.co_filename), name(it.f_code), line or None) for it, line in stack]
    with lock:
        size = next(sizes)
        line = json.dumps({"size": size, "frames": frames, "module": module, **more})
        os.write(1, f"{line}\n".encode())
    return arguments(size)
