"""Makes GPU calls in modules, whose true paths come from `named_modules()`."""

import collections
import sys
import threading

from gpu import UNCHECKED, allocate, arguments, truth
from torch.nn.modules.module import Module, ModuleWithoutCell
from torch.utils.checkpoint import recompute

# Keeps addresses from being reused before `reused_addresses`.
kept = []


class Runs:
    def __init__(self, **children):
        super().__init__()
        if kept is not None:
            kept.append(self)
        for name, child in children.items():
            self.add_module(name, child)

    def forward(self, paths):
        allocate(*(truth(paths[self]) if paths else arguments(UNCHECKED)))
        run_children(self, paths)


class Block(Runs, Module):
    pass


class OldBlock(Runs, ModuleWithoutCell):
    def __init__(self, **children):
        super().__init__(**children)
        self._modules = collections.OrderedDict(self._modules)


class Container(Block):
    """Is never called."""


class DistributedDataParallel(Block):
    pass


def run_children(module, paths):
    for child in list(module._modules.values()):
        if isinstance(child, Container):
            run_children(child, paths)
        elif child is not None:
            child(paths)


def paths_of(root):
    return {module: path or type(root).__name__ for path, module in root.named_modules()}


def run(root):
    root(paths_of(root))


def settle(root):
    """Once paths are trusted, one call in 1,021 is confirmed. Of two such calls, one is in a layer."""
    for _ in range(2 * 1021 // 8 + 1):
        root(None)


def model(layers=3, block=Block):
    blocks = {str(number): block(mlp=block(), absent=None) for number in range(layers)}
    return block(body=Container(h=Container(**blocks)), head=block())


def trees():
    shared = Block()
    for root in [model(), model(block=OldBlock), model(300), Block(a=Block(x=shared), 模型=shared)]:
        run(root)
        run(root)
    run(model().body.h._modules["1"])


def dicts():
    """An instance's attributes are bare values, a dict with shared keys, or a dict of its own."""
    root = model()
    for change in [vars, lambda it: vars(it).update({1: 2}), lambda it: vars(it).pop(1)]:
        for _, module in root.named_modules():
            change(module)
        run(root)
    for number in range(40):
        setattr(root, f"attribute_{number}", number)
        run(root)


def with_dict(module):
    """PyTorch's `add_module` and `__setattr__` ask for the parent's `__dict__`, which makes one."""
    vars(module)
    return module


def reused_addresses():
    for number in range(40):
        run(Block(**{f"child_{number}": Block()}))
    for number in range(20):
        run(type(f"Class{number}", (Block,), {})())
    # Here the paths come to be trusted before they change, and 3.14 has no versions of dicts.
    if sys.version_info >= (3, 14):
        return
    for number in range(200):
        run(with_dict(Block(**{f"child_{number // 20}": Block()})))
    for layers in [3, 5, 4, 5, 2]:
        root = with_dict(model(layers))
        for _ in range(12):
            run(root)


def changes_in_place():
    root = model()
    layers = root.body.h._modules
    run(root)
    layers["0"], layers["1"] = layers["1"], layers["0"]
    run(root)
    layers["added"] = Block()
    run(root)
    for _ in range(20):
        root(None)
    layers["1"], layers["2"], layers["added"], layers["0"] = layers.values()
    settle(root)
    run(root)
    # Up to 3.13, the confirmed call need not be in one of the layers that moved.
    if sys.version_info < (3, 14):
        for number in range(50):
            layers[f"more_{number}"] = Block()
        for _ in range(10):
            root(None)
        layers["more_0"], layers["more_1"] = layers["more_1"], layers["more_0"]
        for _ in range(2 * 1021 // 59 + 1):
            root(None)
        run(root)


def unregistered():
    class Softmax(Block):
        pass

    class Attention(Block):
        def forward(self, prefix):
            for _ in range(20):
                temporary = Softmax(inner=Block())
                temporary(
                    {temporary: f"{prefix}Softmax", temporary.inner: f"{prefix}Softmax.inner"}
                )

    class Root(Block):
        def forward(self):
            self.attention("attention.")

    Root(attention=Attention())()
    Attention()("")


def wrappers():
    inner = model()
    paths = paths_of(inner)
    compiled = Block(_orig_mod=inner)
    parallel = DistributedDataParallel(module=compiled)
    parallel({**paths, compiled: "Block", parallel: "DistributedDataParallel"})
    run(Block(module=inner))


def checkpointing():
    root = model(4)
    run(root)
    block = root.body.h._modules["2"]
    backward = threading.Thread(target=recompute, args=[block, paths_of(root)])
    backward.start()
    backward.join()
    root.body.h.add_module("added", Block())
    recompute(block, paths_of(root))
    run(block)
    # A tree that was once larger than the model, as that of a freed model at the same address can be.
    block.add_module("large", model(20))
    run(block)
    del block._modules["large"]
    recompute(block, paths_of(root))


def unknown_internals():
    class Opaque(Block):
        def forward(self):
            child, self._modules = self.child, 5
            child({child: "Block"})

    Opaque(child=Block())()


def changes_from_another_thread():
    root = model()
    layers, stop = root.body.h._modules, threading.Event()

    def churn():
        while not stop.is_set():
            for target in [layers, vars(root)]:
                target.update({f"extra_{number}": None for number in range(5000)})
                for number in range(5000):
                    del target[f"extra_{number}"]

    thread = threading.Thread(target=churn)
    thread.start()
    for _ in range(3):
        root(None)
    stop.set()
    thread.join()
    settle(root)
    run(root)


trees()
dicts()
changes_in_place()
unregistered()
wrappers()
checkpointing()
unknown_internals()
changes_from_another_thread()
earlier, kept = kept, None
reused_addresses()
allocate(*truth())
