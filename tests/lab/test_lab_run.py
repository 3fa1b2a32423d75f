# SPDX-License-Identifier: MIT
"""tests/lab/run from the outside: its status, the faults that fail it, and its module checks."""

import os
import shutil
import subprocess
import sys

import pytest
from twrlab import checkpatch, kernel, kit, module
from twrlab.host import LAB, LabError, UnavailableError, this_host


def run(script, *flags, env=None):
    argv = [sys.executable, LAB / "run", *flags, "/dev/stdin"]
    return subprocess.run(
        argv, input=script, env=env, capture_output=True, text=True, timeout=600, check=False
    )


@pytest.fixture(scope="module")
def linux():
    return kernel.fetch(this_host(), None, this_host().arch)


def faulty_checkout(folder, extra=""):
    (folder / "module").mkdir(exist_ok=True)
    (folder / "Kbuild").write_text("obj-m := twinrail.o\ntwinrail-y := module/faulty.o\n")
    (folder / "module/faulty.c").write_text((LAB / "faulty.c").read_text() + extra)
    return folder


def faulty_for(version, folder):
    try:
        linux = kit.get_kernel(this_host(), version, this_host().arch)
    except UnavailableError as error:
        pytest.skip(str(error))
    return module.build(linux, faulty_checkout(folder))


def test_a_clean_run_exits_with_the_script_s_status(tmp_path):
    faulty = faulty_for(None, tmp_path)
    script = f"on 0 insmod {faulty} && on 0 cat && on 0 hostname\nexit 7\n"
    done = run(script, "--bare", "--nodes", "1")
    assert (done.returncode, done.stdout) == (7, "node0\n")


@pytest.mark.parametrize("version", ["uml", pytest.param("6.12", marks=pytest.mark.long)])
def test_a_warning_or_a_leak_on_any_node_fails_the_run(version, tmp_path):
    faulty = faulty_for(version, tmp_path)
    faults = {
        "warning": "node0 logged a kernel warning",
        "reference": "node1 exited with 1\nlabctl: leak: twinrail cannot be unloaded",
        "pin": "node2 exited with 1\nlabctl: leak: 1 pages are still pinned",
        "oops": "node3 logged a kernel warning",
    }
    script = "".join(f"on {n} insmod {faulty} fault={fault}\n" for n, fault in enumerate(faults))
    done = run(f'{script}echo "oops: $?"', "--bare", "--nodes", "4", "--kernel", version)
    assert (done.returncode, done.stdout) == (1, "oops: 255\n")
    for said in faults.values():
        assert said in done.stderr


@pytest.mark.long
def test_the_sanitizers_notice_what_no_other_kernel_does(tmp_path):
    script = f"on 0 insmod {faulty_for('kasan', tmp_path)} fault=quiet\n"
    done = run(f"{script}on 0 dmesg\n", "--bare", "--nodes", "1", "--kernel", "kasan")
    assert done.returncode == 1 and "leak: kmemleak has found" in done.stderr
    for said in "KASAN: slab-use-after-free", "UBSAN: shift-out-of-bounds", "circular locking":
        assert said in done.stdout


def test_a_warning_fails_the_pytest_test_that_caused_it(tmp_path):
    shutil.copy(LAB / "conftest.py", tmp_path)
    (tmp_path / "test_warns.py").write_text(
        "import pytest\n"
        "@pytest.mark.lab(bare=True, nodes=1)\n"
        "def test_warns(lab):\n"
        "    lab.on(0, 'tee', '/dev/kmsg', input='WARNING: on purpose\\n')\n"
    )
    argv, env = [sys.executable, "-m", "pytest"], {**os.environ, "PYTHONPATH": str(LAB)}
    done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "node0 logged a kernel warning" in done.stdout


def test_the_module_is_rebuilt_only_on_change_and_warnings_are_fatal(linux, tmp_path):
    built = module.build(linux, faulty_checkout(tmp_path)).stat().st_mtime_ns
    assert module.build(linux, faulty_checkout(tmp_path)).stat().st_mtime_ns == built
    faulty_checkout(tmp_path, "static const int warns_only_with_w1 = 1;\n")
    for _ in range(2):
        with pytest.raises(LabError, match="unused-const-variable"):
            module.build(linux, tmp_path)


def test_sparse_finds_what_gcc_does_not(linux, tmp_path):
    extra = "\nint peek(int __user *word);\nint peek(int __user *word) { return *word; }\n"
    with pytest.raises(LabError, match="dereference of noderef"):
        module.check_with_sparse(linux, faulty_checkout(tmp_path, extra))


def test_checkpatch_finds_bad_style(tmp_path):
    with pytest.raises(LabError, match="INITIALISED_STATIC"):
        checkpatch.check(this_host(), faulty_checkout(tmp_path, "static int zero = 0;\n"))


@pytest.mark.long
def test_a_pack_boots_a_joined_pair_with_no_cache_and_no_tools(tmp_path):
    pack, tools = tmp_path / "pack", tmp_path / "bin"
    subprocess.run([LAB / "pack", pack], check=True)
    assert sum(file.stat().st_size for file in pack.iterdir()) < 40e6
    tools.mkdir()
    for name in ("bash", "readlink"):
        (tools / name).symlink_to(shutil.which(name))
    env = {"PATH": str(tools), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = run("on --user 1 twinrail status --json", "--pack", pack, env=env)
    assert done.returncode == 0, done.stderr
    assert '"node0"' in done.stdout
    assert not (tmp_path / "cache").exists()
