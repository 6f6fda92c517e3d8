"""PyTorch and JAX jobs that each have one planted cause, on the line that is marked with the job's name.

usage: python3 causes.py JOB [mended]
A mended job has had the remedy of its finding. Jobs that start together take turns at the GPU.
"""

import fcntl
import gc
import os
import sys
import tempfile

JOB, IS_MENDED = sys.argv[1], "mended" in sys.argv[2:]
if JOB.startswith("jax"):
    import jax
    import jax.numpy as jnp
else:
    import numpy as np
    import torch
    import torchvision
    from scipy.ndimage import gaussian_filter

    if JOB == "generate":
        from transformers import GPT2Config, GPT2LMHeadModel


def resnet_step():
    model = torchvision.models.resnet18(num_classes=10).cuda()
    optimiser = torch.optim.SGD(model.parameters(), 0.01)
    x, y = (
        torch.randn(64, 3, 160, 160, device="cuda"),
        torch.zeros(64, dtype=torch.long, device="cuda"),
    )

    def step(x=x, y=y):
        loss = torch.nn.functional.cross_entropy(model(x), y)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss

    return model, step


def item():
    model, step = resnet_step()
    norms = []
    for _ in range(150):
        step()
        if IS_MENDED:
            norms.append(
                torch.stack(torch._foreach_norm([p.grad for p in model.parameters()])).sum()
            )
        else:
            sum(p.grad.norm().item() for p in model.parameters())  # item


class Blurred:
    def __len__(self):
        return 64 * (150 if IS_MENDED else 25)

    def __getitem__(self, index):
        return gaussian_filter(np.random.rand(3, 160, 160).astype("f4"), 2), index % 10  # loader


def loader():
    _, step = resnet_step()
    options = {"num_workers": 14, "pin_memory": True} if IS_MENDED else {}
    for x, y in torch.utils.data.DataLoader(Blurred(), 64, **options):
        step(x.cuda(non_blocking=IS_MENDED), y.cuda(non_blocking=IS_MENDED))


def generate():
    model = GPT2LMHeadModel(GPT2Config()).cuda().half().eval()
    prompt = torch.ones(1, 16, dtype=torch.long, device="cuda")
    if not IS_MENDED:
        options = {"min_new_tokens": 100, "max_new_tokens": 100, "pad_token_id": 0}
        for _ in range(2):
            model.generate(prompt, **options)  # generate
        return
    # A graph needs fixed shapes, so each token comes from a window of the latest tokens.
    window = prompt.repeat(1, 8)
    mask = torch.full((1, 1, 128, 128), -torch.inf, dtype=torch.half, device="cuda").triu(1)
    positions = torch.arange(128, device="cuda")[None]

    @torch.no_grad()
    def next_token():
        logits = model(window, attention_mask=mask, position_ids=positions, use_cache=False).logits
        window.copy_(torch.cat([window[:, 1:], logits[:, -1:].argmax(-1)], 1))

    next_token()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        next_token()
    for _ in range(200):
        graph.replay()


def fp32():
    if IS_MENDED:
        torch.set_float32_matmul_precision("high")
    model = torch.nn.Sequential(*(torch.nn.Linear(8192, 8192, device="cuda") for _ in range(4)))
    x = torch.randn(4096, 8192, device="cuda")
    for _ in range(15):
        model(x).sum().backward()  # fp32


def oom():
    model, losses = torchvision.models.resnet18(num_classes=10).cuda(), []
    x = torch.randn(256, 3, 224, 224, device="cuda")
    for _ in range(40):
        loss = model(x).sum()  # oom
        losses.append(loss.detach() if IS_MENDED else loss)


def checkpoint():
    model, step = resnet_step()
    ballast = torch.zeros(30_000_000)
    with tempfile.NamedTemporaryFile() as file:
        for number in range(1, 105):
            step()
            if number % (100 if IS_MENDED else 20) == 0:
                torch.save([model.state_dict(), ballast], file.name)  # checkpoint


def garbage():
    _, step = resnet_step()
    kept = [[] for _ in range(500_000)]
    if IS_MENDED:
        gc.freeze()
    for number in range(100):
        step()
        if number % 10 == 0:
            gc.collect()  # garbage
    kept.clear()


def healthy():
    layer = torch.nn.TransformerEncoderLayer(
        2048, 16, 8192, batch_first=True, device="cuda", dtype=torch.bfloat16
    )
    model = torch.nn.TransformerEncoder(layer, 6)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    x = torch.randn(16, 1024, 2048, device="cuda", dtype=torch.bfloat16)
    for _ in range(30):
        loss = model(x).square().mean()
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        loss.item()


def compiled():
    model = torch.compile(
        torch.nn.Sequential(torch.nn.Linear(4096, 4096), torch.nn.GELU()).cuda().bfloat16()
    )
    x = torch.randn(16384, 4096, device="cuda", dtype=torch.bfloat16)
    with torch.no_grad():
        for _ in range(200):
            model(x)  # compiled


def jax_layers(x, weights):
    for _ in range(4):
        x = jnp.tanh(x @ weights)
    return x.sum()


def jax_shapes():
    weights, step = jnp.ones((1024, 1024), jnp.bfloat16), jax.jit(jax_layers)
    for number in range(60):
        rows = 4096 + (0 if IS_MENDED else number // 20)
        step(jnp.ones((rows, 1024), jnp.bfloat16), weights).block_until_ready()  # jax_shapes


def jax_print():
    weights, step = jnp.ones((1024, 1024), jnp.bfloat16), jax.jit(jax_layers)
    sums = []
    for _ in range(500):
        total = step(weights, weights)
        sums.append(total if IS_MENDED else float(total))  # jax_print
    sums[-1] + 0.0


# The turn lasts until the process has ended, and so has given its memory back.
fcntl.flock(
    os.open(tempfile.gettempdir() + "/kernelscope-causes.lock", os.O_CREAT | os.O_RDWR),
    fcntl.LOCK_EX,
)
globals()[JOB]()
if not JOB.startswith("jax"):
    torch.cuda.synchronize()
