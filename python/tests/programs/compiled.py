"""Prints the graphs that torch.compile makes of functions with ranges."""

import kernelscope
import torch


def backend(graph, _):
    print([node.name for node in graph.graph.nodes if node.op != "placeholder"])
    return graph


def body(x):
    with kernelscope.range("inside"):
        return x.sin()


# More functions than torch.compile would compile for one piece of code.
for number in range(10):
    exec(f"def step(x): return body(x) + {number}")  # noqa: S102
    step = kernelscope.range("inside")(globals()["step"])
    step = kernelscope.range("outside")(torch.compile(step, backend=backend, fullgraph=True))
    print(step(torch.zeros(1)), step(torch.zeros(1)))
