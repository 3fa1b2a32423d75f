# SPDX-License-Identifier: MIT
"""One rank of a program that uses NCCL and CUDA through ctypes, and knows nothing of Twinrail.

Usage: front_rank.py SCENARIO RANK RANKS, in a folder that the ranks share. It runs alike on a GPU
and on the stand-ins of tests/front.
"""

import contextlib
import ctypes as c
import itertools
import os
import signal
import socket
import struct
import sys
import time
from pathlib import Path

I8, I32, I64, F16, F32, F64, BF16 = 0, 2, 4, 6, 7, 8, 9
SUM, PROD, MAX, MIN, AVG = range(5)
FORMATS = {I8: "b", I32: "i", I64: "q", F16: "e", F32: "f", F64: "d"}
INVALID_USAGE, REMOTE_ERROR, IN_PROGRESS = 5, 6, 7
UNSET = -(2**31)
LARGE = 3 << 20  # floats; many times what the staging holds
SCENARIO, RANK, RANKS = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])

cuda = c.CDLL("libcuda.so.1")
nccl = c.CDLL(os.environ["TEST_NCCL"])


class Id(c.Structure):
    _fields_ = (("bytes", c.c_ubyte * 128),)


def cu(name, *arguments):
    result = getattr(cuda, name)(*arguments)
    assert result == 0, f"{name}: {result}"


def call(name, *arguments):
    result = getattr(nccl, name)(*arguments)
    assert result in (0, IN_PROGRESS), f"{name}: {result}"


def make(name, *arguments):
    made = c.c_void_p()
    cu(name, c.byref(made), *arguments)
    return made


def pack(values, kind):
    if kind == BF16:
        return b"".join(struct.pack("f", value)[2:] for value in values)
    return struct.pack(f"{len(values)}{FORMATS[kind]}", *values)


class Buffer:
    """Device memory with `values`, `repeat` times over."""

    def __init__(self, values, kind=F32, repeat=1):
        self.kind, self.repeat, self.count = kind, repeat, c.c_size_t(len(values) * repeat)
        self.size = c.c_size_t(len(pack(values, kind)) * repeat)
        self._as_parameter_ = make("cuMemAlloc_v2", self.size)
        self.write(values)

    def write(self, values):
        cu("cuMemcpyHtoD_v2", self, pack(values, self.kind) * self.repeat, self.size)
        self.read()  # a copy from pageable memory may return early

    def read(self):
        found = c.create_string_buffer(self.size.value)
        cu("cuMemcpyDtoH_v2", found, self, self.size)
        return found.raw

    def check(self, values):
        found = self.read()
        assert found == pack(values, self.kind) * self.repeat, f"{found[:16].hex()}, not {values}"


def await_file(name):
    while not Path(name).exists():
        time.sleep(0.01)


def barrier(name):
    Path(f"{name}.{RANK}").touch()
    for rank in range(RANKS):
        await_file(f"{name}.{rank}")


def new_id():
    made = Id()
    call("ncclGetUniqueId", c.byref(made))
    return made


def shared_id(name="id"):
    if RANK == 0:
        Path("new").write_bytes(bytes(new_id()))
        Path("new").rename(name)
    await_file(name)
    return Id.from_buffer_copy(Path(name).read_bytes())


def state_of(comm):
    state = c.c_int()
    call("ncclCommGetAsyncError", comm, c.byref(state))
    return state.value


def settle(comm):
    while (state := state_of(comm)) == IN_PROGRESS:
        time.sleep(0.001)
    assert state == 0, state


def configured(blocking=1, channels=UNSET):
    """An ncclConfig_t as NCCL 2.17 had it."""
    return struct.pack("NIIiiiiP", 40, 0xCAFEBEEF, 21700, blocking, UNSET, UNSET, channels, 0)


def connect(config=None, name="id"):
    comm = c.c_void_p()
    if config:
        call("ncclCommInitRankConfig", c.byref(comm), RANKS, shared_id(name), RANK, config)
        settle(comm)
    else:
        call("ncclCommInitRank", c.byref(comm), RANKS, shared_id(name), RANK)
    return comm


def reduce(comm, source, result=None, reduction=SUM, on=None):
    arguments = (source.count, source.kind, reduction, comm, on or stream)
    call("ncclAllReduce", source, result or source, *arguments)


def finish(on=None):
    cu("cuStreamSynchronize", on or stream)


def check_sum(comm, ranks=None):
    buffer = Buffer([RANK + 1, 7])
    reduce(comm, buffer)
    settle(comm)
    finish()
    ranks = ranks or range(RANKS)
    buffer.check([sum(ranks) + len(ranks), 7 * len(ranks)])


@contextlib.contextmanager
def group():
    call("ncclGroupStart")
    yield
    call("ncclGroupEnd")


@contextlib.contextmanager
def captured():
    """What is put on the stream runs afterwards, as a graph."""
    graph = c.c_void_p()
    cu("cuStreamBeginCapture_v2", stream, 0)
    yield
    cu("cuStreamEndCapture", stream, c.byref(graph))
    cu("cuGraphLaunch", make("cuGraphInstantiateWithFlags", graph, c.c_ulonglong(0)), stream)


def idles():
    comm = connect()
    barrier("made")
    await_file("enough")
    call("ncclCommDestroy", comm)


def one_sum():
    comm = connect()
    check_sum(comm)
    call("ncclCommDestroy", comm)


def routes():
    comm = connect()
    expected = {SUM: [6, 8, -8], PROD: [8, 16, 0], MAX: [4, 4, 0], MIN: [2, 4, -8], AVG: [3, 4, -4]}
    for kind, repeat, reduction in [
        *((kind, repeat, SUM) for kind in (BF16, F16, F32) for repeat in (1, 5001)),
        *((kind, 1, reduction) for kind in (I8, I32, I64) for reduction in expected),
        (F64, 1, SUM),
        (F16, 1, AVG),
        (F32, 1, MAX),
        (F32, LARGE // 3, SUM),
    ]:
        source, result = (Buffer([2 * RANK + 2, 4, -8 * RANK], kind, repeat) for _ in range(2))
        reduce(comm, source, result, reduction)
        finish()
        result.check(expected[reduction])
    for repeat in (1, LARGE // 2):
        source = Buffer([RANK, 5], repeat=repeat)
        call("ncclBroadcast", source if RANK else None, source, source.count, F32, 1, comm, stream)
        finish()
        source.check([1, 5])
    call("ncclCommDestroy", comm)


def scatters():
    comm = connect()
    source, result = Buffer([RANK, 2, 3, 10 * RANK], BF16), Buffer([0, 0], BF16)
    call("ncclReduceScatter", source, result, result.count, BF16, SUM, comm, stream)
    finish()
    result.check([6, 10] if RANK else [1, 4])
    source, result = Buffer([10 * RANK + i for i in range(6)], I8), Buffer([0] * 6, I8)
    call("ncclAlltoAll", source, result, c.c_size_t(3), I8, comm, stream)
    finish()
    result.check([3, 4, 5, 13, 14, 15] if RANK else [0, 1, 2, 10, 11, 12])
    call("ncclCommDestroy", comm)


def gathers():
    comm = connect()
    for kind in (BF16, I64):
        source, result = Buffer([RANK + 1, 4, 5], kind), Buffer([0] * 6, kind)
        call("ncclAllGather", source, result, source.count, kind, comm, stream)
        finish()
        result.check([1, 4, 5, 2, 4, 5])
    for offset, count in ((1, 3), (0, 4 * LARGE)):  # bytes, in place
        result = Buffer([0x01010101 * (RANK + 1)], I32, count // 2 + 1)
        start = result._as_parameter_.value + offset
        mine = c.c_void_p(start + RANK * count)
        call("ncclAllGather", mine, c.c_void_p(start), c.c_size_t(count), 1, comm, stream)
        finish()
        assert result.read()[offset:][: 2 * count] == b"\1" * count + b"\2" * count
    call("ncclCommDestroy", comm)


def uneven():
    """vLLM's uneven gather and scatter, in place. In some turns a rank does not group its calls."""
    comm = connect()
    for unit, loner in itertools.product((3, LARGE // 16), (None, 1)):
        counts = [unit * (4 - root) * (root != 1 or RANKS == 2) for root in range(RANKS)]
        starts = [4 * sum(counts[:root]) for root in range(RANKS + 1)]
        for name, reduction in ("ncclBroadcast", ()), ("ncclReduce", (SUM,)):
            whole = Buffer([RANK + 1], repeat=sum(counts))
            with contextlib.nullcontext() if loner == RANK else group():
                for root, count in enumerate(counts):
                    part = c.c_void_p(whole._as_parameter_.value + starts[root])
                    call(name, part, part, c.c_size_t(count), F32, *reduction, root, comm, stream)
            finish()
            found = whole.read()
            for root, count in enumerate(counts):
                summed = RANKS * (RANKS + 1) // 2 if root == RANK else RANK + 1
                value = pack([summed if reduction else root + 1], F32)
                assert found[starts[root] : starts[root + 1]] == value * count, (name, unit, root)
    call("ncclCommDestroy", comm)


def relays(launch=contextlib.nullcontext):
    """The second call of a group sends what the first has brought, which only one rank can see."""
    comm = connect()
    kinds = ("ncclBroadcast", (), 0), ("ncclReduce", (SUM,), 21)
    for repeat, (name, reduction, result) in itertools.product((3, LARGE // 16), kinds):
        a, b, d = (Buffer([10 * RANK + i], repeat=repeat) for i in range(3))
        with launch(), group():
            call(name, a, b, a.count, F32, *reduction, 0, comm, stream)
            call(name, b, d, a.count, F32, *reduction, 1, comm, stream)
        finish()
        d.check([2 if reduction and RANK == 0 else result])


def relays_in_graphs():
    relays(captured)


def mixed_group(comm):
    """Each call uses the result of the one before. Rank 1 groups only its send and receive."""
    a, b, d, e = (Buffer([RANK + 1 if RANK else 0]) for _ in range(4))
    letter, mail = Buffer([RANK + 40]), Buffer([0])
    scaled = c.c_int()

    def post(name, buffer):
        call(name, buffer, buffer.count, F32, 1 - RANK, comm, stream)

    def collectives(after):
        reduce(comm, a, b)
        after()
        call("ncclRedOpCreatePreMulSum", c.byref(scaled), c.byref(c.c_float(5)), F32, 1, comm)
        reduce(comm, b, d, scaled)
        after()
        call("ncclRedOpDestroy", scaled, comm)
        reduce(comm, d, e)
        after()

    if RANK == 0:
        with group():
            post("ncclSend", letter)
            with group():
                collectives(lambda: None)
            post("ncclRecv", mail)
            time.sleep(0.1)
            a.write([1])  # nothing may have started before the outermost end
    else:
        collectives(lambda: settle(comm))
        with group():
            post("ncclSend", letter)
            post("ncclRecv", mail)
    settle(comm)
    finish()
    e.check([60])
    mail.check([41 - RANK])


def warm_up(comm):
    """NCCL connects at first use, and waits for the GPU when it does."""
    buffer, mail = Buffer([0]), Buffer([0])
    with group():
        reduce(comm, buffer, reduction=MAX)
        call("ncclSend", buffer, buffer.count, F32, 1 - RANK, comm, stream)
        call("ncclRecv", mail, mail.count, F32, 1 - RANK, comm, stream)
    settle(comm)
    finish()


def groups():
    comm = connect()
    warm_up(comm)
    mixed_group(comm)
    assert nccl.ncclGroupEnd() == INVALID_USAGE
    call("ncclCommDestroy", comm)


def chain(comm):
    """Only the communicator orders these calls, and rank 0 has made them all before any can end."""
    buffers = [Buffer([RANK + 1])] + [Buffer([0]) for _ in range(7)]
    streams = [make("cuStreamCreate", 1) for _ in range(7)]
    if RANK == 1:
        time.sleep(0.5)
    for i, reduction in enumerate([SUM, SUM, MAX, SUM, MAX, MAX, SUM]):
        reduce(comm, buffers[i], buffers[i + 1], reduction, streams[i])
        settle(comm)
    finish(streams[-1])
    buffers[-1].check([24])


def streams():
    comm = connect()
    warm_up(comm)
    chain(comm)
    call("ncclCommDestroy", comm)


def graphs():
    """A graph over two streams takes turns with plain calls, ordered by the communicator alone."""
    comm = connect()
    warm_up(comm)
    side, first, second = (make("cuStreamCreate", 1) for _ in range(3))
    event, graph, buffer = make("cuEventCreate", 2), c.c_void_p(), Buffer([RANK + 1], repeat=4000)
    cu("cuStreamBeginCapture_v2", stream, 0)
    cu("cuEventRecord", event, stream)
    cu("cuStreamWaitEvent", side, event, 0)
    reduce(comm, buffer)
    reduce(comm, buffer, reduction=MAX, on=side)
    reduce(comm, buffer, on=side)
    reduce(comm, buffer)
    cu("cuEventRecord", event, side)
    cu("cuStreamWaitEvent", stream, event, 0)
    cu("cuStreamEndCapture", stream, c.byref(graph))
    launchable = make("cuGraphInstantiateWithFlags", graph, c.c_ulonglong(0))
    if RANK == 1:
        time.sleep(0.5)
    for _ in range(4):
        cu("cuGraphLaunch", launchable, first)
        reduce(comm, buffer, on=second)
    finish(second)
    buffer.check([3 * 16**4 // 2])
    cu("cuGraphExecDestroy", launchable)
    cu("cuGraphDestroy", graph)
    call("ncclCommDestroy", comm)


FOLLOWER = b"""
.version 8.0
.target sm_90
.address_size 64
.entry follow(.param .u64 from, .param .u64 to) {
    .reg .u64 a, b;
    .reg .u32 word;
    ld.param.u64 a, [from];
    ld.param.u64 b, [to];
    ld.volatile.global.u32 word, [a];
    griddepcontrol.wait;
    st.global.u32 [b], word;
}
"""


def is_followed_early():
    """The next kernel may start early and loads before its wait, as some that have shipped do."""
    comm, seen = connect(), Buffer([0])
    function = make("cuModuleGetFunction", make("cuModuleLoadData", FOLLOWER), b"follow")
    may_start_early = c.create_string_buffer(struct.pack("i4xi60x", 6, 1))
    shape = struct.pack("7IPPI", *[1] * 6, 0, stream.value, c.addressof(may_start_early), 1)
    for turn, count in enumerate((2560, 15360, 1 << 18) * 4):
        source, result = Buffer([RANK + 1], repeat=count), Buffer([0], repeat=count)
        last = c.c_void_p(result._as_parameter_.value + 4 * (count - 1))
        arguments = (c.c_void_p * 2)(c.addressof(last), c.addressof(seen._as_parameter_))
        time.sleep(0.05 * (turn % 2 == RANK))
        with captured():
            reduce(comm, source, result)
            cu("cuLaunchKernelEx", shape, function, arguments, None)
        finish()
        seen.check([3])


def leaves_unused(use=lambda comm: None):
    """Prints what a second communicator adds to the process's memory."""

    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    use(connect(name="one"))
    before = resident()
    use(connect(name="two"))
    print("MiB:", (resident() - before) >> 20, flush=True)
    barrier("measured")


def sums_much():
    buffer = Buffer([0], repeat=LARGE)
    leaves_unused(lambda comm: (reduce(comm, buffer), finish()))


def split(parent, color, config=None):
    child = c.c_void_p()
    call("ncclCommSplit", parent, color, RANK, c.byref(child), config)
    settle(parent)
    return child


def without_blocking():
    comm = connect(configured(blocking=0))
    warm_up(comm)
    mixed_group(comm)
    chain(comm)
    child = split(comm, 0)
    check_sum(child)
    for each in (child, comm):
        call("ncclCommAbort", each)


def made_together(order=(0, 1)):
    ids, comms = [shared_id("one"), shared_id("two")], [c.c_void_p() for _ in range(3)]
    with group():
        for i in order:
            call("ncclCommInitRank", c.byref(comms[2]), RANKS, ids[i], RANK)
            comms[i].value = comms[2].value  # as a binding returns its local variable
    third = shared_id("three")
    call("ncclCommInitRankScalable", c.byref(comms[2]), RANKS, RANK, 1, c.byref(third), None)
    for comm in comms:
        check_sum(comm)
    with group():
        for comm in comms:
            call("ncclCommAbort", comm)


def made_crosswise():
    made_together((RANK, 1 - RANK))


def comes_late():
    """Rank 1 keeps the other waiting, at the start and at a sum."""
    shared_id()
    time.sleep(RANK)
    comm = connect()
    os.environ["FAKE_HURRY"] = "3600"  # on the stand-ins, that second lasts for an hour
    time.sleep(RANK)
    check_sum(comm)


def sets_channels():
    for name, config in (("one", configured(channels=2)), ("two", None)):
        check_sum(connect(config, name))


def alone():
    comm = c.c_void_p()
    call("ncclCommInitRank", c.byref(comm), 1, new_id(), 0)
    check_sum(comm, [RANK])
    call("ncclCommDestroy", comm)


def starts_alone():
    alone()
    one_sum()


def loses_twinrail():
    """Rank 1 can use it only for the first communicator. The variables stay the recipe's."""
    libc = c.CDLL(None)
    libc.getenv.restype = c.c_char_p
    first = connect(name="one")
    if RANK == 1:
        os.environ["TWINRAIL_BACKEND"] = "kernel"
    second = connect(name="two")
    for comm in (first, second, split(second, 0)):
        check_sum(comm)
        warm_up(comm)
    for name in (b"NCCL_NET", b"NCCL_NET_PLUGIN", b"NCCL_NET_PLUGIN_REF_COUNT"):
        assert libc.getenv(name) == os.environb.get(name)


def uses_two_copies():
    """The second is named by its path, as VLLM_NCCL_SO_PATH does."""
    global nccl  # noqa: PLW0603
    check_sum(connect(name="one"))
    nccl = c.CDLL(os.environ["TEST_SECOND_NCCL"])
    os.environ["NCCL_NET"] = "IB"
    with group():
        comm = connect(name="two")
    check_sum(comm)
    warm_up(comm)


def is_killed():
    check_sum(connect())
    time.sleep(1)
    barrier("summed")
    os.kill(os.getpid(), signal.SIGKILL if RANK else signal.SIGTERM)


def splits():
    comm = connect()
    check_sum(comm)
    child = split(comm, RANK % 2)
    check_sum(child, [1] if RANK == 1 else [0, 2])
    other = split(comm, -1 if RANK == 0 else 0, configured())
    assert bool(other) == (RANK != 0)
    if other:
        check_sum(other, [1, 2])
        call("ncclCommDestroy", other)
    barrier("voted")  # at rank 0's arbiter
    for each in (child, comm):
        call("ncclCommDestroy", each)


def shrinks():
    """Rank 1 never joins a sum, so the others go on without it."""
    comm, child, buffer = connect(), c.c_void_p(), Buffer([1])
    if RANK != 1:
        reduce(comm, buffer)
        Path(f"waiting.{RANK}").touch()
        await_file(f"waiting.{2 - RANK}")
        call("ncclCommShrink", comm, c.byref(c.c_int(1)), 1, c.byref(child), None, 1)
        check_sum(child, [0, 2])
        call("ncclCommDestroy", child)
    barrier("end")
    call("ncclCommAbort", comm)


def shrinks_apart():
    """Each pair leaves the other, and must not be joined with a rank of it."""
    comm, child = connect(), c.c_void_p()
    stay, leave = ([0, 1], [2, 3]) if RANK < 2 else ([2, 3], [0, 1])
    time.sleep(0 if RANK in (0, 3) else 0.3)
    call("ncclCommShrink", comm, (c.c_int * 2)(*leave), 2, c.byref(child), None, 0)
    check_sum(child, stay)
    barrier("end")


def shrinks_twice():
    """Rank 2 takes no part in the first, and so has counted one less than rank 0."""
    comm = connect()
    for out in (2, 1):
        if out != RANK:
            child = c.c_void_p()
            call("ncclCommShrink", comm, c.byref(c.c_int(out)), 1, c.byref(child), None, 0)
            check_sum(child, [0, 3 - out])
    barrier("end")


def count_threads():
    return len(os.listdir("/proc/self/task"))


def is_visited():
    """Idle connections to the id's port, which vanish before the ranks meet."""
    comm, unique = c.c_void_p(), shared_id()
    if RANK == 0:
        most = count_threads() + 32
        place = socket.inet_ntoa(bytes(unique)[12:16]), int.from_bytes(bytes(unique)[10:12])
        visitors = [socket.create_connection(place) for _ in range(200)]
        while count_threads() < most:
            time.sleep(0.01)
        time.sleep(0.5)
        assert count_threads() == most
        for visitor in visitors:
            visitor.close()
    barrier("counted")  # A rank that votes has a thread too.
    call("ncclCommInitRank", c.byref(comm), RANKS, unique, RANK)
    check_sum(comm)


def await_error(comm):
    while not (state := state_of(comm)):
        time.sleep(0.01)
    assert state == REMOTE_ERROR, state


def aborts():
    """Rank 0 gives up on a sum, and rank 1 comes to it later."""
    comm, buffer = connect(), Buffer([1])
    barrier("made")
    if RANK == 0:
        reduce(comm, buffer)
        time.sleep(0.2)
        call("ncclCommAbort", comm)
        finish()
    barrier("aborted")
    if RANK == 1:
        for _ in range(2):  # rank 0's part of the first may have come
            nccl.ncclAllReduce(buffer, buffer, buffer.count, F32, SUM, comm, stream)
        await_error(comm)
        call("ncclCommAbort", comm)
        finish()


def aborts_early():
    """Rank 1 never comes."""
    comm, unique = c.c_void_p(), shared_id()
    if RANK == 0:
        call("ncclCommInitRankConfig", c.byref(comm), RANKS, unique, RANK, configured(blocking=0))
        time.sleep(0.3)
        assert state_of(comm) == IN_PROGRESS
        call("ncclCommAbort", comm)


def lose_rank_1():
    comm, buffer = connect(), Buffer([1])
    check_sum(comm)
    barrier("summed")
    if RANK == 0:
        reduce(comm, buffer)
    barrier("waiting")
    if RANK == 1:
        os._exit(0)
    return comm, buffer


def collects_a_death():
    comm, buffer = lose_rank_1()
    await_error(comm)
    nccl.ncclGetLastError.restype = c.c_char_p
    assert b"rank 1" in nccl.ncclGetLastError(None)
    assert nccl.ncclAllReduce(buffer, buffer, buffer.count, F32, SUM, comm, stream) == REMOTE_ERROR
    time.sleep(2.5)  # longer than an uncollected failure is borne
    call("ncclCommAbort", comm)
    finish()


def ignores_a_death():
    lose_rank_1()
    finish()
    print("a wrong token")


def disagrees():
    comm, buffer = connect(), Buffer([1], repeat=RANK + 1)
    nccl.ncclAllReduce(buffer, buffer, buffer.count, F32, SUM, comm, stream)
    await_error(comm)
    barrier("told")
    call("ncclCommAbort", comm)


def is_refused():
    comm = c.c_void_p(1)
    assert nccl.ncclCommInitRank(c.byref(comm), RANKS, shared_id(), RANK) == INVALID_USAGE
    assert not comm
    barrier("refused")


cu("cuInit", 0)
cu("cuCtxSetCurrent", make("cuDevicePrimaryCtxRetain", 0))
stream = make("cuStreamCreate", 1)
globals()[SCENARIO]()
