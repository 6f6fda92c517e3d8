"""PyTorch programs whose lines have marks, for the cases in which a backward call's line is hard to find.

usage: python3 torch_lines.py autograd|device_thread|compiled|triton|graph|operators [LAUNCHER]

The programs run on CUDA, or on the CPU with the library LAUNCHER, which is built from torch_launcher.c.
"""

import ctypes
import functools
import json
import os
import re
import subprocess
import sys
import threading
import weakref

launcher = None
if sys.argv[2:]:
    launcher = ctypes.CDLL(sys.argv[2], ctypes.RTLD_GLOBAL)
    launcher.open_queue()

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint

device = "cpu" if launcher else "cuda"


def leaf():
    return torch.ones(8, 8, device=device, requires_grad=True)


def views():
    """The launch after each view is from another line, and makes no node."""
    x, plain = leaf(), leaf().detach()
    rows = x[:4]  # mark: slice
    with torch.no_grad():
        plain.add_(1)
    column = x[0]  # mark: select
    plain.mul_(2)
    torch.cat([rows.view(-1), column]).sum().backward()


def in_place():
    y = leaf().clone()
    y[2:4].mul_(2)  # mark: in-place-view
    y.mul_(leaf())  # mark: in-place
    y.sum().backward()


def accumulation():
    """No forward line makes the node that adds to a leaf's gradient."""
    x, gradient = leaf(), leaf().detach()
    x.grad = torch.zeros_like(x)
    first, second = x.clone().sum(), x.clone()
    first.backward()  # mark: accumulate
    second.backward(gradient)  # mark: given


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x * 2

    @staticmethod
    def backward(_, gradient):
        return gradient * 2  # mark: custom-backward


class Reversed(torch.autograd.Function):
    """Launches nothing forwards."""

    @staticmethod
    def forward(_, x):
        return x.view_as(x)

    @staticmethod
    def backward(_, gradient):
        return -gradient  # mark: identity-backward


def custom_functions():
    x, plain = leaf(), leaf().detach()
    y = Doubled.apply(x)  # mark: custom
    z = Reversed.apply(y)  # mark: identity
    with torch.no_grad():
        plain.add_(1)
    z.sum().backward()


def hooks():
    y = leaf().exp()  # mark: hooked
    y.register_hook(lambda gradient: gradient.abs())  # mark: hook
    y.sum().backward()


def second_derivative():
    x = leaf()
    y = x.sin()  # mark: twice
    (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    torch.autograd.grad(slope.sum(), x)


def block(x):
    y = x.tanh()  # mark: block-first
    return y.erf()  # mark: block-second


def checkpoints():
    run = functools.partial(checkpoint, block, preserve_rng_state=False)
    run(leaf(), use_reentrant=True).sum().backward()  # mark: reentrant
    run(leaf(), use_reentrant=False).sum().backward()  # mark: recomputed


def threads():
    """Both threads' nodes have the same numbers, and the threads end before the backward pass."""
    results = []

    def first():
        results.append(leaf().log())  # mark: first-thread

    def second():
        results.append(leaf().sqrt())  # mark: second-thread

    for target in first, second:
        thread = threading.Thread(target=target)
        thread.start()
        thread.join()
    torch.stack(results).sum().backward()


def empty_tensor():
    """An operator that is no view launches nothing."""
    x, plain = leaf(), leaf().detach()
    nothing = torch.zeros(0, dtype=torch.long, device=device)
    y = x.gather(0, nothing.view(0, 8))  # mark: empty
    plain.mul_(2)
    y.sum().backward()


def nodes_are_freed():
    y = Doubled.apply(leaf())  # mark: custom
    y.grad_fn.payload = payload = torch.nn.Identity()
    reference = weakref.ref(payload)
    y.sum().backward()
    del y, payload
    # The engine's thread may still be dropping its own reference.
    leaf().sum().backward()  # mark: accumulate
    assert reference() is None


def autograd():
    views()
    in_place()
    accumulation()
    custom_functions()
    hooks()
    second_derivative()
    checkpoints()
    threads()
    empty_tensor()
    nodes_are_freed()


def device_thread():
    """Tensors that claim to be on an accelerator, so that their nodes run on a thread of the engine's."""
    torch.utils.backend_registration._setup_privateuseone_for_python_backend("pretend")

    class Pretender(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

        def __new__(cls, host):
            self = cls._make_wrapper_subclass(cls, host.shape, device="pretend:0")
            self.host = host
            return self

        @classmethod
        def __torch_dispatch__(cls, operator, _, arguments, keywords):
            is_backward = torch._C._current_autograd_node() is not None
            assert is_backward != (threading.current_thread() is threading.main_thread())
            arguments = tree_map_only(cls, lambda it: it.host, arguments)
            return cls(operator(*arguments, **keywords))  # mark: device

    x, other, gradient = (Pretender(torch.ones(8, 8)) for _ in range(3))
    for it in x, other:
        it.requires_grad_().grad = gradient.clone()
    y = x.exp()  # mark: forward
    y.sum().backward()  # mark: scalar
    x.clone().backward(gradient)  # mark: given
    torch.autograd.backward([x.clone(), other.clone()], [gradient, gradient])  # mark: two-roots
    launcher.stop()
    # PyTorch aborts if the engine's thread is still freeing Python objects when Python shuts down.
    os._exit(0)


def compiled():
    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True).to(device).eval()
    options = {"backend": "aot_eager"} if launcher else {"mode": "reduce-overhead"}
    model = torch.compile(layer, **options)
    x = torch.randn(*((1, 2) if launcher else (8, 128)), 512, device=device)
    for _ in range(2 if launcher else 100):
        y = model(x)  # mark: model
        loss = y.sum()  # mark: loss
        loss.backward()  # mark: backward
        model.zero_grad()


def triton_kernel():
    import triton

    global tl
    import triton.language as tl

    @triton.jit
    def raise_by_one(x, size: tl.constexpr):
        places = x + tl.program_id(0) * size + tl.arange(0, size)
        tl.store(places, tl.load(places) + 1)

    x = torch.empty(4096, device="cuda")
    for _ in range(30):
        raise_by_one[(16,)](x, 256)  # mark: triton


def graph():
    leaf().exp().tanh().sum().backward()
    x, captured = leaf(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        y = x.exp()  # mark: captured-first
        z = y.tanh()  # mark: captured-second
        torch.autograd.grad(z, x, z)
    for _ in range(30):
        captured.replay()  # mark: replay


def operators():
    """Prints the operator of each dispatch function that the library exports."""
    schemas = [it for it in torch._C._jit_get_all_schemas() if it.name.startswith("aten::")]
    names = {"_".join(filter(None, [it.name[6:], it.overload_name])): it.name for it in schemas}
    library = f"{torch.__path__[0]}/lib/libtorch_cpu.so"
    symbols = subprocess.check_output(["nm", "--dynamic", "--demangle", library], text=True)
    functions = re.findall(r" (at::_ops::(\w+)::call)\(", symbols)
    print(json.dumps({function: names[symbol] for function, symbol in functions}))


torch.set_num_threads(1)
programs = {it.__name__: it for it in (autograd, device_thread, compiled, graph, operators)}
if launcher:
    launcher.start(None)
{**programs, "triton": triton_kernel}[sys.argv[1]]()
if launcher:
    launcher.stop()
else:
    torch.cuda.synchronize()
