"""The job of docs/tutorial.md: it trains a vision transformer on generated images.

usage: python3 tutorial.py FIXES
FIXES is how many of the tutorial's fixes to apply, from 0 to 3.
"""

import sys

import torch
from torch.nn.functional import cross_entropy
from torchvision import datasets, models, transforms

FIXES = int(sys.argv[1])
BATCH, STEPS = 32, 100

augment = [transforms.RandomResizedCrop(224), transforms.ColorJitter(0.4), transforms.ToTensor()]
images = datasets.FakeData(BATCH * STEPS, (3, 256, 256), transform=transforms.Compose(augment))
options = {"num_workers": 12, "pin_memory": True} if FIXES >= 1 else {}
loader = torch.utils.data.DataLoader(images, BATCH, **options)
model = models.vit_b_16(num_classes=10).cuda()
optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

norms = []
for x, y in loader:
    x, y = x.cuda(non_blocking=True), y.cuda(non_blocking=True)
    with torch.autocast("cuda", torch.bfloat16, enabled=FIXES >= 2):
        loss = cross_entropy(model(x), y)
    loss.backward()
    grads = [p.grad for p in model.parameters()]
    if FIXES >= 3:
        norms.append(torch.nn.utils.get_total_norm(grads))
    else:
        norms.append(sum(g.norm().item() ** 2 for g in grads) ** 0.5)
    optimiser.step()
    optimiser.zero_grad()
print(f"largest gradient norm {max(map(float, norms)):.2f}")
