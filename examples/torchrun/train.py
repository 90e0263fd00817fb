"""Fits y = 3x + 1 with DistributedDataParallel, for examples/torchrun.yaml."""

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def train(rank):
    # One point cannot fix a line, so a rank finds it only through the others' gradients.
    x = torch.tensor([[rank / dist.get_world_size()]])
    y = 3 * x + 1
    line = torch.nn.Linear(1, 1)
    model = DistributedDataParallel(line)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(300):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()
    return line.weight.item(), line.bias.item()


dist.init_process_group("gloo")
slope, intercept = train(dist.get_rank())
print(f"rank {dist.get_rank()} of {dist.get_world_size()} found y = {slope:.2f}x + {intercept:.2f}")
dist.barrier()
dist.destroy_process_group()
if abs(slope - 3) > 0.01 or abs(intercept - 1) > 0.01:
    raise SystemExit("that is not y = 3x + 1")
