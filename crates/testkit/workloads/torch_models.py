"""Seeded PyTorch jobs, and what PyTorch's own profiler says of each of their launches.

usage: python3 torch_models.py run|profile small|resnet|generate [LAUNCHER]

`profile` prints a JSON list of the launches, in order. The jobs run on CUDA, or on the CPU with the
library LAUNCHER, which is built from torch_launcher.c.
"""

import bisect
import ctypes
import json
import sys
import tempfile

mode, job_name, launcher = sys.argv[1], sys.argv[2], None
if sys.argv[3:]:
    launcher = ctypes.CDLL(sys.argv[3], ctypes.RTLD_GLOBAL)
    launcher.open_queue()

import torch

device = "cpu" if launcher else "cuda"


class Small(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.Embedding(50, 16)
        self.convolution = torch.nn.Conv1d(16, 16, 3, padding=1)
        self.norm = torch.nn.BatchNorm1d(16)
        layers = [torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True) for _ in range(2)]
        self.layers = torch.nn.ModuleList(layers)
        self.head = torch.nn.Linear(32, 10)

    def forward(self, tokens):
        x = self.embedding(tokens)
        y = self.convolution(x.transpose(1, 2))
        y = self.norm(y).relu_()
        x = x + y.transpose(1, 2)
        for layer in self.layers:
            x = layer(x)
        first = x[:, 0]
        mask = (tokens > 3).float().unsqueeze(2)
        pooled = torch.einsum("btc,btk->bc", x, mask)
        pooled = pooled + x.max(dim=1).values
        return self.head(torch.cat([first, pooled / 8], 1))


def train(model, optimizer, x, y, is_mixed=False):
    for _ in range(3):
        with torch.autocast(device, torch.bfloat16, enabled=is_mixed):
            scores = model(x)
            loss = torch.nn.functional.cross_entropy(scores, y)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad(set_to_none=not is_mixed)
        loss.item()


def small():
    model = Small().to(device)
    x, y = torch.randint(50, (4, 8), device=device), torch.randint(10, (4,), device=device)
    train(model, torch.optim.AdamW(model.parameters(), foreach=True), x, y)
    train(model, torch.optim.SGD(model.parameters(), 0.01, 0.9), x, y, is_mixed=True)


def resnet():
    model = torchvision.models.resnet18(num_classes=10).cuda()
    x = torch.randn(64, 3, 160, 160, device="cuda")
    y = torch.zeros(64, dtype=torch.long, device="cuda")
    train(model, torch.optim.SGD(model.parameters(), 0.01), x, y)


def generate():
    model = GPT2LMHeadModel(GPT2Config()).cuda().half().eval()
    prompt = torch.ones(1, 16, dtype=torch.long, device="cuda")
    model.generate(prompt, min_new_tokens=10, max_new_tokens=10, pad_token_id=0)


def run(instead=None):
    torch.manual_seed(0)
    if launcher:
        launcher.start(instead)
    {"small": small, "resnet": resnet, "generate": generate}[job_name]()
    launcher.stop() if launcher else torch.cuda.synchronize()


def begin(name):
    scope = torch._C._profiler._RecordFunctionFast(name)
    scope.__enter__()
    return scope


def end(scope):
    scope.__exit__(None, None, None)


class Scopes:
    """A trace function that gives the profiler a scope for each line of this file and each module."""

    def __init__(self):
        self.open, self.paths = {}, {}

    def __call__(self, frame, event, _):
        if frame.f_code in (mark_launch.__code__, begin.__code__, end.__code__):
            return None
        is_module = frame.f_code is torch.nn.Module._call_impl.__code__
        if is_module and event == "call":
            module = frame.f_locals["self"]
            if module not in self.paths:
                self.paths.update(
                    (it, path or type(it).__name__) for path, it in module.named_modules()
                )
            self.open[frame] = begin(f"module {self.paths[module]}")
        elif frame.f_code.co_filename != __file__ and not is_module:
            return None
        elif event == "return" or (event == "line" and not is_module):
            if frame in self.open:
                end(self.open.pop(frame))
            if event == "line":
                self.open[frame] = begin(f"line {frame.f_lineno}")
        return self


def mark_launch():
    end(begin("launch"))


def profile():
    """The events of the profiler's trace."""
    with torch.profiler.profile() as profiler:
        sys.settrace(Scopes())
        run(ctypes.CFUNCTYPE(None)(mark_launch))
        sys.settrace(None)
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(f"{folder}/trace.json")
        with open(f"{folder}/trace.json") as file:
            return json.load(file)["traceEvents"]


def nest(events):
    """Gives each event on the host its `chain`: the events around it, outermost first, and itself."""
    scopes = [it for it in events if it.get("cat") == "cpu_op"]
    scopes.sort(key=lambda it: it["args"]["External id"])
    chains = {}
    for scope in scopes:
        chain = [it for it in chains.get(scope["tid"], []) if it["ts"] + it["dur"] > scope["ts"]]
        chains[scope["tid"]] = scope["chain"] = [*chain, scope]
    return scopes


def innermost(chain, prefix):
    names = [it["name"] for it in chain if it["name"].startswith(prefix)]
    return names[-1].removeprefix(prefix) if names else None


def describe(chain):
    operators = [it["name"] for it in chain if it["name"].startswith("aten::")]
    return {
        "line": int(innermost(chain, "line ") or 0),
        "operator": operators[0] if operators else None,
        "module": innermost(chain, "module "),
    }


def launches(events):
    scopes = nest(events)
    if launcher:
        launching = [it for it in scopes if it["name"] == "launch"]
    else:
        by_id = {it["args"]["External id"]: it for it in scopes}
        kernels = [it["args"] for it in events if it.get("cat") == "kernel"]
        kernels.sort(key=lambda it: it["correlation"])
        launching = [by_id.get(it.get("External id"), {"chain": []}) for it in kernels]
    # Each operator has the number of the next node, so the last operator with a number made that node.
    forwards = [it for it in scopes if it["args"].get("Fwd thread id") == 0]
    makers = {it["args"]["Sequence number"]: it for it in forwards}
    lines = [it for it in scopes if it["name"].startswith("line ")]
    engine = "autograd::engine::evaluate_function: "
    for scope in launching:
        chain = scope["chain"]
        node = innermost(chain, engine)
        if not node:
            yield {**describe(chain), "backward": False}
            continue
        task = next(it for it in chain if it["name"] == engine + node)
        maker = makers.get(task["args"].get("Sequence number"))
        if maker:
            yield {**describe(maker["chain"]), "backward": True}
            continue
        caller = lines[bisect.bisect([it["ts"] for it in lines], task["ts"]) - 1]
        is_in_node = any(it["name"] == node for it in chain)
        operator = node.split("::")[-1] if is_in_node else describe(chain)["operator"]
        yield {**describe([caller]), "operator": operator, "backward": True, "unlinked": node}


if job_name == "resnet":
    import torchvision
if job_name == "generate":
    from transformers import GPT2Config, GPT2LMHeadModel
torch.set_num_threads(1)
if mode == "profile":
    print(json.dumps(list(launches(profile()))))
else:
    run()
