# SPDX-License-Identifier: MIT
"""What emulation on x86 cannot show: Arm's weak memory order, and 64K pages.

No run here could fail for a missing barrier, so these read the code that a Spark would run.
The module must also build for the kernels that only `make test-long` boots.
"""

import re
import shutil
import subprocess

import pytest
from twrlab import kernel, kit, module
from twrlab.host import CHECKOUT, UnavailableError, compiler, install_tools, this_host

INCLUDES = [f"-I{CHECKOUT / name}" for name in ("userspace/include", "module/uapi", "userspace")]
CFLAGS = ["-O2", "-D_GNU_SOURCE", f"-I{CHECKOUT}/module", *INCLUDES]


def output(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


def barriers(assembly):
    return re.findall(r"\bd[ms]b\s+(\w+)", assembly)


@pytest.fixture(scope="module", name="arm_cc")
def arm_compiler():
    install_tools("arm64")
    return compiler("arm64")


@pytest.mark.parametrize("version", ["6.1", "6.12", "7"])
def test_the_module_builds_with_no_warning(version):
    try:
        linux = kit.get_kernel(this_host(), version, this_host().arch)
    except UnavailableError as error:
        pytest.skip(str(error))
    assert f"vermagic={linux.release} ".encode() in module.build(linux).read_bytes()


# An inner shareable barrier (ish...) orders CPUs with each other, and neither a GPU nor a NIC.
@pytest.mark.parametrize(
    ("name", "needed"),
    [
        ("queue", {"oshld", "oshst"}),
        ("await", {"oshld"}),
        ("channel", {"oshst"}),
        ("ring", {"oshst"}),
        ("poller", {"sy"}),
    ],
)
def test_the_module_orders_the_ring_against_devices(arm_cc, name, needed):
    built = module.build(kernel.fetch(this_host(), None, "arm64")).parent
    objdump = output(arm_cc, "-print-prog-name=objdump").strip()
    assert set(barriers(output(objdump, "-d", built / f"module/engine/{name}.o"))) == needed


@pytest.mark.parametrize(
    ("source", "function", "needed"),
    [
        ("userspace/lib/put.c", "twr_put", ["osh", "osh"]),  # before the doorbell, and after it
        ("userspace/base/wait.h", "twr_signal_arrived", ["oshld"]),
        (
            "userspace/lib/detour/detour.c",
            "carry_out",
            ["osh", "osh"],
        ),  # before a write, and its flags
        ("userspace/lib/detour/detour.c", "move", ["oshld"]),  # send_cell() is inlined in it
    ],
)
def test_the_library_orders_memory_against_devices(arm_cc, source, function, needed):
    flags = [
        *CFLAGS,
        "-fkeep-inline-functions",
        "-fno-inline-functions-called-once",
        "-S",
        "-o-",
        "-xc",
    ]
    assembly = output(arm_cc, *flags, CHECKOUT / source)
    body = re.search(rf"^{function}:$(.*?)^\s+\.size", assembly, re.MULTILINE | re.DOTALL)[1]
    assert barriers(body)[: len(needed)] == needed


@pytest.mark.skipif(not shutil.which("nvcc"), reason="the CUDA Toolkit is not installed")
@pytest.mark.parametrize("kernels", ["decode", "pipe", "schedule", "staged"])
def test_every_kernel_rings_and_waits_at_system_scope(tmp_path, kernels):
    source, ptx = CHECKOUT / f"userspace/collective/cuda/{kernels}.cu", tmp_path / "kernels.ptx"
    output("nvcc", "-ptx", "-std=c++20", "-arch=compute_90", *INCLUDES, "-o", ptx, source)
    entries = ptx.read_text().split(".entry ")[1:]
    assert entries
    for code in entries:
        name = code.partition("(")[0]
        assert re.search(r"st\.release\.sys|fence\.(acq_rel|release|sc)\.sys", code), name
        assert re.search(r"ld\.acquire\.sys|fence\.(acq_rel|acquire|sc)\.sys", code), name


def test_no_layout_can_depend_on_the_page_size():
    """The ABI, the engine and the collectives' wire format never ask for it."""
    shared = ["module/uapi/*.h", "module/engine/*.[ch]", "userspace/collective/**/*.[ch]"]
    sources = [file for pattern in shared for file in CHECKOUT.glob(pattern)]
    assert len(sources) > 20
    words = re.compile(r"PAGE_(SIZE|SHIFT|MASK|ALIGN)|_SC_PAGE|getpagesize|offset_in_page")
    assert not [file.name for file in sources if words.search(file.read_text())]
