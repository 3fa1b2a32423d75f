# SPDX-License-Identifier: MIT
"""The Python package on the CPU, with a stand-in for tensors. tests/gpu has it with PyTorch."""

import array
import errno
import importlib
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(CHECKOUT / "python"))
twinrail = importlib.import_module("twinrail")

CODES = {"float32": "f", "int64": "q", "int32": "i", "complex32": "I"}


class Tensor:
    device, contiguous = "cpu", True

    def __init__(self, values, dtype="float32", shape=None):
        self.values, self.dtype = array.array(CODES[dtype], values), f"torch.{dtype}"
        self.shape = shape or (len(values),)

    def new_empty(self, shape):
        return Tensor([99] * math.prod(shape), self.dtype.removeprefix("torch."), shape)

    def data_ptr(self):
        return self.values.buffer_info()[0]

    def element_size(self):
        return self.values.itemsize

    def is_contiguous(self):
        return self.contiguous

    def numel(self):
        return len(self.values)

    def tolist(self):
        return self.values.tolist()


def connect(rank, ranks, **options):
    options = {"device": "cpu", "backend": "local", "timeout": 30} | options
    return twinrail.Communicator(f"python-{os.getpid()}", rank, ranks, **options)


def on_a_pair(part):
    def run(rank):
        with connect(rank, 2) as comm:
            part(comm, rank)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, range(2)))


def test_every_call_reaches_the_library():
    def part(comm, rank):
        def mine(dtype="float32"):
            return Tensor([10 * rank + i for i in range(4)], dtype, (2, 2))

        assert comm.all_reduce(mine()).tolist() == [10, 12, 14, 16]
        assert comm.all_reduce(mine("int32"), "max", out=mine("int32")).tolist() == [10, 11, 12, 13]
        gathered = comm.all_gather(mine("complex32"))
        assert (gathered.shape, gathered.tolist()) == ((2, 2, 2), [0, 1, 2, 3, 10, 11, 12, 13])
        assert comm.reduce_scatter(mine(), "avg").tolist() == [[5, 6], [7, 8]][rank]
        assert comm.broadcast(mine(), 1).tolist() == [10, 11, 12, 13]
        assert comm.all_to_all(mine()).tolist() == [[0, 1, 10, 11], [2, 3, 12, 13]][rank]
        out, sent = mine().new_empty((3, 2)), Tensor([[0, 2], [1, 1]][rank], "int64")
        assert comm.all_to_all_uneven(mine(), sent, out).tolist() == [[0, 1], [2, 1]][rank]
        assert out.tolist() == [[10, 11, 99, 99, 99, 99], [0, 1, 2, 3, 12, 13]][rank]
        residual = Tensor([-7, -9, -18, -12], shape=(2, 2))
        assert comm.all_reduce_rmsnorm(mine(), residual, Tensor([2, 5]), 0).tolist() == [
            2,
            5,
            -2,
            5,
        ]
        assert residual.tolist() == [3, 3, -4, 4]
        comm.send(mine(), 1 - rank)
        assert comm.receive(mine(), 1 - rank).tolist()[0] == 10 - 10 * rank
        comm.send_receive({1 - rank: Tensor([rank])}, {1 - rank: (mail := Tensor([7]))})
        assert mail.tolist() == [1 - rank]
        comm.barrier()
        comm.check()

    on_a_pair(part)


def test_a_disagreement_names_the_other_rank():
    def part(comm, rank):
        with pytest.raises(twinrail.Error, match=f"rank {1 - rank} on") as caught:
            comm.all_reduce(Tensor([1] * (rank + 1)))
        assert caught.value.errno == errno.EPROTO

    on_a_pair(part)


@pytest.fixture
def signal_soon():
    """Sets a handler, and has the signal come while the test's next call waits."""
    before = signal.getsignal(signal.SIGINT)
    timer = threading.Timer(0.3, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))

    def start(handler=signal.default_int_handler):
        signal.signal(signal.SIGINT, handler)
        timer.start()

    yield start
    timer.cancel()
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def pair():
    """Both ranks. With a day's patience, a wait that ignores a signal outlasts the test."""
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda rank: connect(rank, 2, timeout=86400), range(2))
    with first, second:
        yield first, second


@pytest.mark.parametrize("rank", [0, 1])
def test_ctrl_c_ends_the_wait_for_a_job_and_frees_the_rank(signal_soon, rank):
    signal_soon()
    with pytest.raises(KeyboardInterrupt):
        connect(rank, 2, timeout=86400)
    on_a_pair(lambda comm, _: comm.barrier())


@pytest.mark.parametrize("wait", [lambda c: c.barrier(), lambda c: c.receive(Tensor([0]), 1)])
def test_ctrl_c_ends_a_call_and_the_peer_is_told(pair, signal_soon, wait):
    signal_soon()
    with pytest.raises(KeyboardInterrupt):
        wait(pair[0])
    with pytest.raises(twinrail.Error, match="interrupted") as caught:
        pair[0].check()
    assert caught.value.errno == errno.EINTR
    with pytest.raises(twinrail.Error, match=r"rank 0 on \S+ was interrupted"):
        pair[1].receive(Tensor([0]), 0)


def test_a_call_outlasts_a_handler_that_raises_nothing(pair, signal_soon):
    def handler(*_):
        pair[0].close()
        pair[1].send(Tensor([7]), 0)

    signal_soon(handler)
    assert pair[0].receive(Tensor([0]), 1).tolist() == [7]
    with pytest.raises(twinrail.Error, match="destroyed its communicator"):
        pair[1].barrier()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_refused_and_leaves_its_parent_alone(pair):
    if not (child := os.fork()):
        status = 1
        try:
            with pair[0], pytest.raises(twinrail.Error, match="after fork"):
                pair[0].barrier()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    pair[0].send(Tensor([7]), 1)
    assert pair[1].receive(Tensor([0]), 0).tolist() == [7]


def changed(**attributes):
    tensor = Tensor([1, 2])
    vars(tensor).update(attributes)
    return tensor


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda c, t: c.all_reduce(changed(contiguous=False)), "tensor is not contiguous"),
        (lambda c, t: c.all_reduce(t, out=Tensor([1])), "out has 1 elements, but must have 2"),
        (lambda c, t: c.all_reduce(t, out=Tensor([1, 2], "int32")), "out is torch.int32"),
        (lambda c, t: c.all_reduce(t, out=changed(device="cuda:0")), "out on cuda:0"),
        (lambda c, t: c.all_reduce(t, "mean"), "op is 'mean'"),
        (lambda c, t: c.all_reduce(Tensor([1], "complex32")), "cannot be reduced"),
        (lambda c, t: c.all_reduce_rmsnorm(t, changed(), Tensor([1]), 0), "weight has 1 elements"),
        (lambda c, t: c.all_reduce_rmsnorm(t, t, changed(), 0), "residual and out overlap"),
        (
            lambda c, t: c.all_to_all_uneven(t, Tensor([2], "int32"), changed()),
            "sent is torch.int32",
        ),
        (
            lambda c, t: c.all_to_all_uneven(t, Tensor([], "int64"), changed()),
            "sent has 0 elements",
        ),
        (lambda c, t: c.broadcast(t, 1 << 32), "root is 4294967296"),
        (lambda c, t: (c.close(), c.barrier()), "closed"),
        (lambda c, t: connect(0, 1, backend="tcp"), "backend is 'tcp'"),
        (lambda c, t: connect(0, 1, timeout=math.nan), "timeout is nan"),
        (lambda c, t: connect(0, 1, secret=""), "secret takes 1 to 127 bytes"),
        (lambda c, t: connect(0, 1, secret="a\0b"), "secret has a NUL"),
        (lambda c, t: connect(0, 17), "1 to 16 ranks"),
    ],
)
def test_a_bad_argument_is_named(call, words):
    refusal = pytest.raises((TypeError, ValueError, twinrail.Error), match=words)
    with connect(0, 1) as comm, refusal:
        call(comm, Tensor([1, 2]))


def test_the_numbers_are_the_headers():
    header = (CHECKOUT / "userspace/include/twinrail.h").read_text()
    numbers = {name: int(n) for name, n in re.findall(r"TWR_(\w+)(?: =)? (\d+)[,U]", header)}
    short = {"bfloat": "BF", "float": "F", "uint": "U", "int": "I"}
    library = twinrail.library
    for dtype, number in library.TYPES.items():
        kind, bits = re.fullmatch(r"torch\.(\D+)(\d+)", dtype).groups()
        assert numbers[short[kind] + bits] == number
    for name, number in library.REDUCTIONS.items():
        assert numbers[name.upper()] == number
    for name, number in library.BACKENDS.items():
        assert numbers[f"BACKEND_{(name or 'auto').upper()}"] == number
    assert numbers["COMM_ALL_PAIRS"] == library.ALL_PAIRS


def test_outside_a_checkout_the_loader_finds_the_library(tmp_path):
    shutil.copytree(CHECKOUT / "python/twinrail", tmp_path / "twinrail")
    script = "import twinrail; twinrail.Communicator('j', 0, 1, device='cpu', backend='local')"
    environment = os.environ | {"LD_LIBRARY_PATH": str(CHECKOUT / "build/lib")}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
