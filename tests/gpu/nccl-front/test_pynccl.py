# SPDX-License-Identifier: MIT
"""One rank that uses NCCL through vLLM's own wrapper, beside a gloo group, as vLLM does."""

import os

import torch
import torch.distributed as dist
from vllm.distributed.device_communicators.pynccl import PyNcclCommunicator

RANK = int(os.environ["RANK"])

dist.init_process_group("gloo", "file://" + os.path.abspath("store"), rank=RANK, world_size=2)
comm = PyNcclCommunicator(dist.group.WORLD, 0)
assert not comm.disabled


def filled(count, value):
    return torch.full((count,), value, dtype=torch.bfloat16, device="cuda")


small, large = filled(5120, RANK + 1), filled(8 << 20, RANK + 1)
assert comm.all_reduce(small).eq(3).all()
assert comm.all_reduce(large).eq(3).all()
gathered = filled(2 * 5120, 0)
comm.all_gather(gathered, small)
assert torch.equal(gathered, torch.cat((filled(5120, 1), filled(5120, 2))))
mail = filled(5120, 0)
comm.group_start()
comm.send(small, 1 - RANK)
comm.recv(mail, 1 - RANK)
comm.group_end()
assert mail.eq(2 - RANK).all()

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    result = comm.all_reduce(small, stream=torch.cuda.current_stream())
for value in (4, 9):
    small.fill_(value + RANK)
    graph.replay()
    assert result.eq(2 * value + 1).all()
dist.barrier()
