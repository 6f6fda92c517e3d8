"""CUDA work from PyTorch, Triton and JAX; prints one JSON line.

usage: python3 frameworks.py train|train-profiled|proton|triton|jax|workers|after-opencl
"""

import ctypes
import json
import multiprocessing
import sys
import tempfile

STEPS = 5


def train(profiled=False):
    """Training steps of a transformer, each in an NVTX range. PyTorch's profiler can count their kernels."""
    import torch

    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).cuda()
    optimiser = torch.optim.AdamW(model.parameters())
    batch = torch.randn(16, 512, 1024, device="cuda")

    def steps(name):
        for _ in range(STEPS):
            with torch.cuda.nvtx.range(name):
                with torch.autocast("cuda", torch.bfloat16):
                    loss = model(batch).square().mean()
                loss.backward()
                optimiser.step()
                optimiser.zero_grad()
                torch.cuda.synchronize()

    steps("warm-up")
    if not profiled:
        steps("step")
        return {}
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        steps("step")
    on_device = [
        it for it in profile.key_averages() if it.device_type == torch.autograd.DeviceType.CUDA
    ]
    kernels = [it for it in on_device if not it.key.startswith(("Memcpy", "Memset"))]
    return {
        it.key: {"count": it.count, "total_ns": round(it.device_time_total * 1000)}
        for it in kernels
    }


def proton():
    """Triton's profiler, which loads a CUPTI of its own."""
    import torch
    import triton.profiler

    x = torch.zeros(64, device="cuda")
    for _ in range(100):
        x.mul_(2)
    with tempfile.TemporaryDirectory() as folder:
        triton.profiler.start(f"{folder}/profile")
        for _ in range(50):
            x.add_(1)
        torch.cuda.synchronize()
        triton.profiler.finalize()
        with open(f"{folder}/profile.hatchet") as file:
            return {"count": sum(it["metrics"]["count"] for it in json.load(file)[0]["children"])}


def triton_kernel():
    import torch
    import triton

    global tl
    import triton.language as tl

    @triton.jit
    def raise_by_one(x, size: tl.constexpr):
        places = x + tl.program_id(0) * size + tl.arange(0, size)
        tl.store(places, tl.load(places) + 1)

    x = torch.zeros(4096, device="cuda")
    for _ in range(30):
        raise_by_one[(16,)](x, 256)
    return {"value": int(x[0])}


def jax_loop():
    import jax

    step = jax.jit(lambda x: jax.numpy.tanh(x) + 1)
    x = jax.numpy.zeros((512, 512))
    for _ in range(40):
        x = step(x)
    return {"platform": x.block_until_ready().device.platform}


def add(times):
    import torch

    x = torch.zeros(64, device="cuda")
    for _ in range(times):
        x.add_(1)
    torch.cuda.synchronize()


def workers():
    """Two processes of its own, and one that is forked after CUDA has started, as a data loader's are."""
    spawned = [
        multiprocessing.get_context("spawn").Process(target=add, args=(100,)) for _ in range(2)
    ]
    for process in spawned:
        process.start()
    add(100)
    forked = multiprocessing.get_context("fork").Process(target=len, args=("",))
    forked.start()
    for process in [*spawned, forked]:
        process.join()
    return {"statuses": [it.exitcode for it in [*spawned, forked]]}


def after_opencl():
    """NVIDIA's OpenCL driver has started before CUDA's is first used."""
    platforms = ctypes.c_uint()
    ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, ctypes.byref(platforms))
    add(100)
    return {"platforms": platforms.value}


if __name__ == "__main__":
    scenarios = {
        "train": train,
        "train-profiled": lambda: train(profiled=True),
        "proton": proton,
        "triton": triton_kernel,
        "jax": jax_loop,
        "workers": workers,
        "after-opencl": after_opencl,
    }
    print(json.dumps(scenarios[sys.argv[1]]()))
