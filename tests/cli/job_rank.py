# SPDX-License-Identifier: MIT
"""Usage: job_rank.py JOB RANK CALLS BYTES [bf16]

One of two ranks. It makes CALLS all-reduces, prints its pid, and lasts until its input ends.
"""

import ctypes
import os
import sys
from pathlib import Path

BF16, F32, SUM = 1, 3, 1
HOST = ctypes.c_void_p(-1)

library = ctypes.CDLL(str(Path(__file__).resolve().parents[2] / "build/lib/libtwinrail.so"))
library.twr_last_error.restype = ctypes.c_char_p
job, rank, calls, size = sys.argv[1].encode(), *map(int, sys.argv[2:5])
kind, width = (BF16, 2) if "bf16" in sys.argv[5:] else (F32, 4)
comm, data = ctypes.c_void_p(), ctypes.create_string_buffer(size)
count = ctypes.c_size_t(size // width)


def check(error):
    if error:
        sys.exit(library.twr_last_error().decode())


check(library.twr_comm_create(ctypes.byref(comm), job, rank, 2, None))
for _ in range(calls):
    check(library.twr_all_reduce(comm, data, data, count, kind, SUM, HOST))
print(os.getpid(), flush=True)
sys.stdin.read()
check(library.twr_comm_destroy(comm))
