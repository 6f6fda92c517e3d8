"""Training steps of a small transformer, which the host paces.

usage: python3 torch_training.py [plain|item]

For each line of input it takes three steps, and prints the mean of the last two as JSON.
With `item`, each step also reads each parameter's gradient norm, which is a wait for the device.
"""

import json
import resource
import sys
import time

import torch

reads_norms = sys.argv[1:2] == ["item"]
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
print("ready")
for _ in sys.stdin:
    step()
    ns = (step() + step()) / 2
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(json.dumps({"ns_per_step": round(ns), "peak_mib": peak_mib}))
