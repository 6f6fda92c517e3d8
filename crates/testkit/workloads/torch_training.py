"""Training steps of a small transformer, which the host paces.

usage: python3 torch_training.py [plain|item] [proton|stacks]

For each line of input it takes three steps, and prints the mean of the last two as JSON.
With `item`, each step also reads each parameter's gradient norm, which is a wait for the device.
The second argument starts Proton or PyTorch's profiler, each with Python's stacks.
"""

import json
import os
import resource
import sys
import time

import torch

reads_norms, peer = sys.argv[1:2] == ["item"], "".join(sys.argv[2:])
if peer == "proton":
    import triton.profiler as proton
layers = torch.nn.Sequential(
    *(torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True) for _ in range(12))
).cuda()
optimizer = torch.optim.AdamW(layers.parameters())
x = torch.randn(8, 64, 256, device="cuda")


def step() -> float:
    began = time.perf_counter()
    layers(x).sum().backward()
    for parameter in layers.parameters() if reads_norms else []:
        parameter.grad.norm().item()
    optimizer.step()
    optimizer.zero_grad()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) * 1e9


for _ in range(10):
    step()
if peer == "proton":
    proton.start("proton", context="python")
elif peer == "stacks":
    profiler = torch.profiler.profile(with_stack=True)
    profiler.start()
print("ready")
for _ in sys.stdin:
    step()
    ns = (step() + step()) / 2
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(json.dumps({"ns_per_step": round(ns), "peak_mib": peak_mib}))
if peer:
    # A peer would take seconds to write what nobody reads.
    os._exit(0)
