"""`kernelscope.range`, in each CPython."""

import sys
from collections import Counter

import pytest
from conftest import PROGRAMS, PYTORCH

COUNTS = {
    "function": 4,
    "after function": 1,
    "method": 3,
    "callable": 1,
    "copied": 2,
    "(unnamed)": 1,
    "nul\\x00inside": 1,
    "lone\\udc80": 1,
    "界🚀\n": 1,
    "long" * 256: 1,
    "generator": 6,
    "in generator": 4,
    "between": 4,
    "coroutine": 6,
    "in coroutine": 5,
    "old coroutine": 2,
    "shared": 2,
    "first task": 2,
    "second task": 2,
    "async generator": 11,
    "forking": 1,
    "child": 1,
    "thread": 200,
    "finisher": 1,
    "in finisher": 1,
}


def test_ranges_are_recorded_and_change_nothing(kernelscope, execute, record, python):
    trace, output = record(python, "ranges.py")
    bare = execute(python, "-W", "error", PROGRAMS / "ranges.py")
    assert (output, bare.stderr) == (bare.stdout, "")
    assert "must be a str, not function" in output and "a method, not a class" in output

    with pytest.warns(kernelscope.TraceWarning, match="No GPU work"):
        events = kernelscope.open(trace).events().to_pylist()
    # Whether this one ends depends on whether the interpreter finalises the generator at its exit.
    (last,) = (it for it in events if it["name"] == "until the end")
    events.remove(last)
    timed = [it for it in events if it["outcome"] == "timed"]
    assert Counter(it["name"] for it in timed) == COUNTS
    assert [it["name"] for it in events if it not in timed] == ["moved"]

    def within(outer, inner):
        """For each range `outer`, how many ranges `inner` it holds."""
        outers, inners = ([it for it in timed if it["name"] == name] for name in (outer, inner))
        return [
            sum(a["start_ns"] <= b["start_ns"] and b["end_ns"] <= a["end_ns"] for b in inners)
            for a in outers
        ]

    assert within("function", "function") == [3, 2, 1, 1]
    assert within("generator", "in generator") == [1, 0, 0, 1, 1, 1]
    assert sum(within("coroutine", "in coroutine")) == 5
    for suspended in ("generator", "coroutine", "async generator"):
        assert not any(within(suspended, "between"))
    assert within("shared", "first task") == [2, 1]
    assert within("shared", "second task") == [1, 2]
    assert within("finisher", "in finisher") == [1]


def test_torch_compile_makes_the_same_graphs(kernelscope, execute, record):
    python = PYTORCH / "bin/python"
    trace, output = record(python, "compiled.py")
    assert output == execute(python, PROGRAMS / "compiled.py").stdout
    assert output.count("'sin'") == 10
    rows = kernelscope.open(trace).report()["operations"]
    assert {it["name"]: it["timed"] for it in rows} == {"outside": 20}


def test_a_decorated_function_behaves_the_same_when_it_is_profiled(execute, record, python):
    _, output = record(python, "wrapped.py")
    assert output == execute(python, PROGRAMS / "wrapped.py").stdout
    assert output.splitlines()[:2] == ["300", "RecursionError"]


def test_a_program_that_is_not_profiled_loads_nothing(execute):
    code = """
import sys
before = set(sys.modules)
import kernelscope
with kernelscope.range("outer"):
    pass
print(sorted(it for it in set(sys.modules) - before if not it.startswith(("kernelscope", "__"))))
"""
    assert execute(sys.executable, "-c", code).stdout == "[]\n"
    for unusable in ("/no/such/agent.so", "/etc/passwd", "libm.so.6"):
        assert execute(sys.executable, "-c", code, KERNELSCOPE_RANGES=unusable).stderr == ""
