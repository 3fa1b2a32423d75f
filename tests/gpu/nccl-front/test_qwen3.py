# SPDX-License-Identifier: MIT
"""One rank of a small Qwen3 with random weights, split by tensor. It knows nothing of Twinrail.

Prints the tokens that it decodes, eagerly and then from a CUDA graph.
"""

import os

import torch
import torch.distributed as dist
from torch.nn.functional import linear, rms_norm, silu

LAYERS, HIDDEN, INNER, HEADS, KV_HEADS, HEAD, VOCABULARY = 2, 256, 768, 8, 4, 32, 2048
BATCH, TOKENS = 2, 12
RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])

torch.set_grad_enabled(False)
torch.manual_seed(7)
dist.init_process_group("nccl", "file://" + os.path.abspath("store"), rank=RANK, world_size=RANKS)


def weight(rows, columns, split=None):
    whole = torch.randn(rows, columns) * columns**-0.5
    part = whole if split is None else whole.chunk(RANKS, split)[RANK]
    return part.contiguous().to("cuda", torch.bfloat16)


def norm(x):
    return rms_norm(x, x.shape[-1:], eps=1e-6)


def rotate(x, position):
    angle = position * frequencies
    a, b = x.float().chunk(2, -1)
    turned = (a * angle.cos() - b * angle.sin(), b * angle.cos() + a * angle.sin())
    return torch.cat(turned, -1).to(x.dtype)


def summed(x):
    dist.all_reduce(x)
    return x


class Layer:
    def __init__(self):
        self.q, self.k, self.v = (weight(n * HEAD, HIDDEN, 0) for n in (HEADS, KV_HEADS, KV_HEADS))
        self.o = weight(HIDDEN, HEADS * HEAD, 1)
        self.gate, self.up = weight(INNER, HIDDEN, 0), weight(INNER, HIDDEN, 0)
        self.down = weight(HIDDEN, INNER, 1)
        self.keys, self.values = (
            self.q.new_zeros(BATCH, KV_HEADS // RANKS, TOKENS, HEAD) for _ in range(2)
        )

    def attend(self, x, position):
        shape = (BATCH, KV_HEADS // RANKS, -1, HEAD)
        q, k, v = (linear(x, w).view(shape) for w in (self.q, self.k, self.v))
        self.keys.index_copy_(2, position, rotate(norm(k), position))
        self.values.index_copy_(2, position, v)
        scores = rotate(norm(q), position) @ self.keys.transpose(2, 3) * HEAD**-0.5
        scores = scores.masked_fill(torch.arange(TOKENS, device="cuda") > position, -torch.inf)
        return linear((scores.softmax(-1) @ self.values).reshape(BATCH, -1), self.o)

    def __call__(self, x, position):
        x = x + summed(self.attend(norm(x), position))
        y = norm(x)
        return x + summed(linear(silu(linear(y, self.gate)) * linear(y, self.up), self.down))


embedding, head = weight(VOCABULARY, HIDDEN, 0), weight(VOCABULARY, HIDDEN, 0)
frequencies = (1e6 ** (-torch.arange(0, HEAD, 2) / HEAD)).cuda()
layers = [Layer() for _ in range(LAYERS)]
token = torch.zeros(BATCH, dtype=torch.long, device="cuda")
position = torch.zeros(1, dtype=torch.long, device="cuda")


def step():
    share = VOCABULARY // RANKS
    x = summed(embedding[token % share] * (token // share == RANK).unsqueeze(1))
    for layer in layers:
        x = layer(x, position)
    logits = x.new_empty(RANKS * BATCH, share)
    dist.all_gather_into_tensor(logits, linear(norm(x), head))
    token.copy_(logits.view(RANKS, BATCH, share).transpose(0, 1).reshape(BATCH, -1).argmax(-1))
    position.add_(1)


def decode(advance):
    token.copy_(torch.tensor([5, 1500]))
    position.zero_()
    tokens = []
    for _ in range(TOKENS):
        advance()
        tokens += token.tolist()
    return tokens


print("tokens:", decode(step), flush=True)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph, capture_error_mode="thread_local"):
    step()
print("tokens:", decode(graph.replay), flush=True)
del graph
dist.destroy_process_group()
