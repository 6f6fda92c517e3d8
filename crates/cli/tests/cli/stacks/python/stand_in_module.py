"""What kernelscope reads of PyTorch's `Module`, for the Pythons that the tests have no PyTorch for."""


class Module:
    def __init__(self):
        self._modules = {}

    def __getattr__(self, name):
        if name in self._modules:
            return self._modules[name]
        raise AttributeError(name)

    def add_module(self, name, module):
        self._modules[name] = module

    def named_modules(self, seen=None, prefix=""):
        seen = set() if seen is None else seen
        if self not in seen:
            seen.add(self)
            yield prefix, self
            for name, module in self._modules.items():
                if module is not None:
                    yield from module.named_modules(seen, f"{prefix}.{name}" if prefix else name)

    def _call_impl(self, *arguments):
        # The closure makes `self` a cell, as it is from PyTorch 2.5.
        def inner():
            return self.forward(*arguments)

        return inner()

    __call__ = _call_impl


class ModuleWithoutCell(Module):
    def _call_impl(self, *arguments):
        return self.forward(*arguments)

    __call__ = _call_impl
