"""Profiles three steps on the CPU, and prints PyTorch's own count and time for each matrix product and shape.

gpu.json is the profiler's trace, with a launch within each product. The launch's kernel takes as long as the product did.
"""

import json

import torch
from torch import nn, profiler

PRODUCTS = ("aten::addmm", "aten::mm")


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)

    def forward(self, x):
        return torch.relu(self.linear(x))


model = nn.Sequential(Block(8, 16), Block(16, 2))
schedule = profiler.schedule(wait=0, warmup=1, active=3, repeat=1)
with profiler.profile(schedule=schedule, with_stack=True, record_shapes=True) as profile:
    for _ in range(4):
        model(torch.ones(4, 8)).sum().backward()
        profile.step()
profile.export_chrome_trace("cpu.json")

with open("cpu.json") as file:
    trace = json.load(file)
products = [event for event in trace["traceEvents"] if event["name"] in PRODUCTS]
for correlation, product in enumerate(sorted(products, key=lambda it: it["ts"]), 1):
    # Operators within the product begin later than this.
    launch = {
        **product,
        "ts": product["ts"] + 0.01,
        "args": {"correlation": correlation, "device": 0, "stream": 7},
    }
    trace["traceEvents"].append(
        {**launch, "cat": "cuda_runtime", "name": "cudaLaunchKernel", "dur": 0.01}
    )
    trace["traceEvents"].append({**launch, "cat": "kernel", "name": "gemm", "pid": 0, "tid": 7})
with open("gpu.json", "w") as file:
    json.dump(trace, file)

rows = [row for row in profile.key_averages(group_by_input_shape=True) if row.key in PRODUCTS]
names = [f"{row.key} {json.dumps(row.input_shapes, separators=(',', ':'))}" for row in rows]
print(
    json.dumps(
        {
            name: [row.count, round(row.cpu_time_total * 1000)]
            for name, row in zip(names, rows, strict=True)
        }
    )
)
