"""CUDA work from PyTorch, Triton and JAX; prints one JSON line.

usage: python3 frameworks.py train|train-profiled|proton|triton|jax|workers|after-opencl
       python3 frameworks.py hang|fault|expandable|pool-workers|jax-worker|nccl
"""

import ctypes
import json
import multiprocessing
import os
import signal
import sys
import tempfile
import threading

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


def jax_layers() -> dict[str, float]:
    """XLA runs a function of several operations as a graph."""
    import jax

    @jax.jit
    def forward(x: jax.Array) -> jax.Array:
        for layer in ["first", "second", "third", "fourth"]:
            with jax.named_scope(layer):
                x = jax.numpy.tanh(x @ x)
        return x

    x = jax.numpy.zeros((512, 512))
    for _ in range(40):
        x = forward(x)
    return {"sum": float(x.sum())}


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


def hang() -> None:
    """500 kernels, one that outlasts the program, a copy behind that, and a kill after 3 s."""
    import torch

    x = torch.zeros(64, device="cuda")
    for _ in range(500):
        x.add_(1)
    threading.Timer(3, lambda: os.kill(os.getpid(), signal.SIGKILL)).start()
    torch.cuda._sleep(int(2e10))
    x.cpu()


def fault() -> None:
    """An index out of range in step 40 of 50, which CUDA reports only at the end."""
    import torch

    table, x = torch.nn.Embedding(10, 64).cuda(), torch.randn(4096, 4096, device="cuda")
    for step in range(50):
        for _ in range(4):
            x @ x
        table(torch.full((8,), 99 if step == 40 else 1, device="cuda"))
        x.relu()
    torch.cuda.synchronize()


def expandable() -> dict[str, int]:
    """Expandable segments take memory through the virtual memory calls: 600 MiB, three times."""
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    import torch

    for _ in range(3):
        held = [torch.empty(25 << 20, device="cuda").sin_() for _ in range(6)]
        torch.cuda.synchronize()
        del held
        torch.cuda.empty_cache()
    return {"reserved": torch.cuda.max_memory_reserved()}


def pool_workers() -> dict[str, int | None]:
    """A forked worker ends by `os._exit`, and a pool's by SIGTERM."""
    import torch  # noqa: F401

    context = multiprocessing.get_context("fork")
    forked = context.Process(target=add, args=(200,))
    forked.start()
    with context.Pool(1) as pool:
        pool.apply(add, (400,))
    forked.join()
    return {"status": forked.exitcode}


def jax_worker() -> None:
    """JAX learns through host functions that its work has finished."""
    print(json.dumps(jax_loop()), flush=True)
    os._exit(0)


def nccl() -> dict[str, int]:
    """NCCL ends the ranges of its start and its end through NVTX's payload extension."""
    import torch

    with tempfile.TemporaryDirectory() as folder:
        torch.distributed.init_process_group("nccl", f"file://{folder}/store", rank=0, world_size=1)
        torch.distributed.all_reduce(torch.ones(64, device="cuda"))
        torch.distributed.destroy_process_group()
    return {}


if __name__ == "__main__":
    scenarios = {
        "train": train,
        "train-profiled": lambda: train(profiled=True),
        "proton": proton,
        "triton": triton_kernel,
        "jax": jax_loop,
        "jax-layers": jax_layers,
        "workers": workers,
        "after-opencl": after_opencl,
        "hang": hang,
        "fault": fault,
        "expandable": expandable,
        "pool-workers": pool_workers,
        "jax-worker": jax_worker,
        "nccl": nccl,
    }
    print(json.dumps(scenarios[sys.argv[1]]()))
