"""A data-parallel job for torchrun, whose ranks can share one GPU.

usage: torchrun --standalone --nproc-per-node N ranks.py healthy|late|skipping
"""

import os
import sys
import time

import torch
import torch.distributed as dist

RANK = int(os.environ["RANK"])


def skip() -> None:
    """Stays away from a collective, and then fails, so that torchrun ends the other ranks."""
    time.sleep(6)
    os._exit(1)


def main(scenario: str) -> None:
    # NCCL refuses two ranks on one GPU, unless they seem to be on different hosts.
    os.environ.update(NCCL_HOSTID=f"host{RANK}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dist.init_process_group("nccl" if device == "cuda" else "gloo")
    rows = 1 << (18 if device == "cuda" else 8)
    layers = [torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.GELU()) for _ in range(2)]
    block = torch.nn.Sequential(*layers).to(device, torch.bfloat16)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*[block] * 40))
    batch = torch.randn(rows, 256, device=device, dtype=torch.bfloat16)
    for step in range(1, 31):
        if RANK == 1 and scenario == "late":
            time.sleep(0.3)  # late
        if RANK == 1 and scenario == "skipping" and step == 20:
            skip()
        model(batch).sum().backward()
        torch.get_device_module(device).synchronize()
    dist.destroy_process_group()


main(sys.argv[1])
