"""Trains a model, and marks one more step for kernelscope and for Nsight Compute.

usage: python3 models.py transformer|mobilenet STEPS
"""

import sys

import torch
import torchvision

if sys.argv[1] == "transformer":
    layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
    model, shape = torch.nn.TransformerEncoder(layer, 4), (32, 256, 512)
else:
    model, shape = torchvision.models.mobilenet_v2(), (64, 3, 160, 160)
model, x = model.cuda(), torch.randn(shape, device="cuda")
optimiser = torch.optim.AdamW(model.parameters(), fused=True)


def step():
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(x).square().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


for _ in range(int(sys.argv[2])):
    step()
torch.cuda.synchronize()
with torch.cuda.profiler.profile(), torch.cuda.nvtx.range("compared"):
    step()
    torch.cuda.synchronize()
