# SPDX-License-Identifier: MIT
"""One of two PyTorch ranks: test_rank.py STORE RANK collectives|death. Knows nothing of us."""

import os
import signal
import sys
import time

import torch
import torch.distributed as dist

COUNTS = (1, 2560, 15361, 1 << 20)
STORE, RANK, TASK = sys.argv[1], int(sys.argv[2]), sys.argv[3]
OTHER = 1 - RANK


def values(rank, count):
    """Whole numbers, so that every sum is exact."""
    generator = torch.Generator().manual_seed(2 * count + rank)
    return torch.randint(-(1 << 20), 1 << 20, (count,), generator=generator).float()


def expect(name, got, wanted):
    assert torch.equal(got.cpu(), wanted), f"{name} of {wanted.numel()} is wrong on rank {RANK}"


def reductions(count, both):
    data = both[RANK].cuda()
    dist.all_reduce(data)
    expect("all-reduce", data, both[0] + both[1])

    data = both[RANK].cuda()
    dist.reduce(data, 1)
    if RANK == 1:
        expect("reduce", data, both[0] + both[1])

    data = torch.empty(count, device="cuda")
    dist.reduce_scatter_tensor(data, both[RANK].cuda())
    expect("reduce-scatter", data, (both[0] + both[1]).chunk(2)[RANK])


def copies(count, both):
    data = both[RANK].cuda()
    dist.broadcast(data, 0)
    expect("broadcast", data, both[0])

    data = torch.empty(4 * count, device="cuda")
    dist.all_gather_into_tensor(data, both[RANK].cuda())
    expect("all-gather", data, torch.cat(both))


def exchanges(count, both):
    data = torch.empty(2 * count, device="cuda")
    dist.all_to_all_single(data, both[RANK].cuda())
    expect("all-to-all", data, torch.cat([each.chunk(2)[RANK] for each in both]))

    parts = None if RANK else [torch.empty_like(data) for _ in both]
    dist.gather(both[RANK].cuda(), parts, 0)
    if parts:
        expect("gather", torch.cat(parts), torch.cat(both))

    dist.scatter(data, [each.cuda() for each in both] if RANK else None, 1)
    expect("scatter", data, both[RANK])

    for sender in (0, 1):
        data = both[RANK].cuda()
        (dist.send if sender == RANK else dist.recv)(data, OTHER)
        expect("send and receive", data, both[sender])


def collectives():
    for count in COUNTS:
        both = [values(rank, 2 * count) for rank in (0, 1)]
        for group in (reductions, copies, exchanges):
            group(count, both)
    dist.destroy_process_group()
    # Each rank must have sent at least its all-reduce, all-gather and send, of 8 bytes a count.
    print(f"right; at least {3 * 8 * sum(COUNTS)} bytes")


def death():
    """PyTorch's watchdog ends rank 0 once NCCL reports the error."""
    data = torch.ones(1000, device="cuda")
    dist.all_reduce(data)
    torch.cuda.synchronize()
    if RANK == 1:
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGKILL)
    dist.all_reduce(data)
    torch.cuda.synchronize()
    time.sleep(60)


torch.set_num_threads(1)
dist.init_process_group(
    "nccl", f"file://{STORE}", rank=RANK, world_size=2, device_id=torch.device("cuda", 0)
)
{"collectives": collectives, "death": death}[TASK]()
