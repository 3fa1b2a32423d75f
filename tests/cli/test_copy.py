# SPDX-License-Identifier: MIT
"""twinrail copy on the local backend. Each node has a folder of its own behind the same path."""

import fcntl
import json
import os
import random
import shutil
import stat
import subprocess
import time
from pathlib import Path

import pytest
from cluster import TWINRAIL, Cluster

MIB = 1 << 20
HOME = Path("/proc/self/cwd")
NAMES = ("with space", "new\nline", "-dash", "$(touch x)", "\udcff\x1b[31m", "n" * 255)
# Root would otherwise ignore the modes.
AS_A_USER = () if os.geteuid() else ("setpriv", "--bounding-set=-dac_override,-dac_read_search")
needs_strace = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")


@pytest.fixture
def nodes(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("c"), "abc", ["ab", "bc", "ca"])
    yield cluster
    cluster.close()


def start(nodes, *words, **streams):
    env = {**nodes.env("a"), "TWINRAIL_BACKEND": "local", "PWD": str(HOME)}
    streams = {"stdin": subprocess.DEVNULL, **streams}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    argv = [*AS_A_USER, TWINRAIL, "copy", *words]
    return subprocess.Popen(argv, env=env, cwd=nodes.folder / "a", **pipes, **streams)


def copy(nodes, *words, status=0, input=None):
    """Returns the report, and what was said."""
    sender = start(nodes, "--json", *words, stdin=subprocess.PIPE)
    out, said = sender.communicate(input, timeout=60)
    assert sender.returncode == status, said
    return json.loads(out or "null"), said.decode()


def errors(report):
    return {node["name"]: node["error"] for node in report["nodes"] if node["error"]}


def fill(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(random.randbytes(size))
    return path


def picture(folder):
    def describe(path):
        about = path.lstat()
        content = path.is_symlink() and os.readlink(path)
        return about.st_mode, about.st_mtime_ns, content or (path.is_file() and path.read_bytes())

    return {path.relative_to(folder): describe(path) for path in (folder, *folder.rglob("*"))}


def assert_same(nodes, names="bc", path="model"):
    for name in names:
        assert picture(nodes.folder / name / path) == picture(nodes.folder / "a" / path)


def way(nodes, name, script):
    """How the node runs its receiver, which is "$1"."""
    (nodes.folder / name / "way").write_text(script)


def strike(nodes, name, fault):
    """One core gives the receiver one writer, whose writes strace counts."""
    core = min(os.sched_getaffinity(0))
    strace = f"strace -f -o /dev/null -e trace=pwrite64 -e inject=pwrite64:{fault}"
    way(nodes, name, f'exec taskset -c {core} {strace} sh -c "$1"')


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_cache_arrives_as_it_is_and_only_what_differs_is_sent_again(nodes):
    model = nodes.folder / "a/model"
    sizes = (0, 1, 4096, MIB - 1, MIB, MIB + 1, 9 * MIB + 5)
    for size in sizes:
        fill(model / f"blobs/{size}", size)
    for name in NAMES:
        fill(model / "odd" / name / name, 10)
    for number in range(600):
        fill(model / f"small/{number}", number)
    (model / "empty").mkdir()
    (model / "link").symlink_to("blobs/1")
    (model / "dangling").symlink_to("/no/where")
    (model / "blobs/1").chmod(0o751)
    (model / "blobs/4096").chmod(0o400)
    (model / "small").chmod(0o555)
    os.utime(model / "blobs/0", ns=(0, -1_500_000_001))

    first, said = copy(nodes, "model")
    assert (first["files"], said) == (len(sizes) + len(NAMES) + 600, "")
    assert first["bytes"] < first["sent_bytes"] < 1.01 * first["bytes"]
    assert_same(nodes)
    assert copy(nodes, "./model/")[0]["sent_bytes"] < 0.01 * first["bytes"]

    fill(model / "small/7", 7)  # in a folder that nobody may write in
    (model / f"blobs/{MIB + 1}").chmod(0o600)
    (nodes.folder / f"c/model/blobs/{MIB}").unlink()
    assert MIB < copy(nodes, "model")[0]["sent_bytes"] < 1.1 * MIB
    assert_same(nodes)


def test_to_takes_a_file_or_a_folder_through_a_link_and_leaves_the_rest(nodes):
    file = fill(nodes.folder / "a/model/-f", 100)
    file.chmod(0o4755)
    os.mkfifo(nodes.folder / "a/model/pipe")
    theirs = fill(nodes.folder / "b/disk/model/theirs", 10).read_bytes()
    (nodes.folder / "b/link").symlink_to("disk")

    assert "pipe is left out" in copy(nodes, "model", "--to", "link", "b")[1]
    copy(nodes, "--to", "link/new/deep", "--", "model/-f", "b")
    disk = nodes.folder / "b/disk"
    assert sorted(os.listdir(disk / "model")) == ["-f", "theirs"]
    assert (disk / "model/theirs").read_bytes() == theirs
    assert (disk / "model/-f").read_bytes() == (disk / "new/deep/-f").read_bytes()
    assert (disk / "model/-f").read_bytes() == file.read_bytes()
    assert stat.S_IMODE((disk / "model/-f").stat().st_mode) == 0o755
    assert not (nodes.folder / "c/link").exists()


def test_a_link_to_a_file_keeps_its_name_and_is_skipped_where_it_leads_to_the_same(nodes):
    blob = fill(nodes.folder / "a/model/blob", MIB)
    (blob.parent / "weights").symlink_to("blob")
    copy(nodes, "model")
    os.utime(blob.parent / "weights", ns=(5, 5), follow_symlinks=False)
    copy(nodes, "model")
    assert copy(nodes, "model/weights")[0]["sent_bytes"] < 1000
    assert_same(nodes)
    copy(nodes, "model/../model/weights", "b", "--to", "there")
    assert (nodes.folder / "b/there/weights").read_bytes() == blob.read_bytes()

    old = blob.read_bytes()
    blob.chmod(0o400)
    copy(nodes, "model/weights", "c")
    assert stat.S_IMODE((nodes.folder / "c/model/weights").stat().st_mode) == 0o400
    blob.chmod(0o600)
    fill(blob, 10)
    copy(nodes, "model/weights")
    assert (nodes.folder / "b/model/weights").read_bytes() == blob.read_bytes()
    assert (nodes.folder / "b/model/blob").read_bytes() == old


def test_no_link_at_the_destination_leads_a_write_outside(nodes):
    for name in "sub/deep/f", "file", "hard", "taken":
        fill(nodes.folder / "a/model" / name, 10)
    outside = fill(nodes.folder / "outside/f", 10).parent
    there = nodes.folder / "b/model"
    (there / "taken").mkdir(parents=True)
    (there / "sub").symlink_to(outside)
    (there / "file").symlink_to(outside / "f")
    (there / "hard").hardlink_to(outside / "f")
    before = picture(outside)

    report, said = copy(nodes, "model", status=1)
    assert list(errors(report)) == ["b"] and said.count("cannot write") == 2
    assert "model/sub: a symbolic link is in the way" in said
    assert "model/taken: a folder is in its place" in said
    assert picture(outside) == before
    assert_same(nodes, "b", "model/file")
    assert_same(nodes, "c")


@pytest.mark.parametrize(
    ("deed", "cause"), [("echo >>", "changed"), ("touch", "changed"), ("rm", "vanished")]
)
def test_a_file_that_does_not_keep_still_is_named_and_the_old_one_stays(nodes, deed, cause):
    restless = fill(nodes.folder / "a/model/restless", 3 * MIB)
    fill(nodes.folder / "a/model/still", 10)
    old = fill(nodes.folder / "b/model/restless", 10).read_bytes()
    way(nodes, "c", f'sleep 0.02; {deed} {restless}; exec sh -c "$1"')

    assert f"restless was not copied: it {cause}" in copy(nodes, "model", status=1)[1]
    assert (nodes.folder / "b/model/restless").read_bytes() == old
    assert os.listdir(nodes.folder / "c/model") == ["still"]
    assert_same(nodes, path="model/still")


def test_what_cannot_be_read_is_named_and_arrives_once_it_can(nodes):
    model = nodes.folder / "a/model"
    closed = fill(model / "file", 1), fill(model / "folder/file", 1).parent
    for path in closed:
        path.chmod(0)
    said = copy(nodes, "model", status=1)[1]
    for path in closed:
        assert f"model/{path.name} was not copied: Permission denied" in said
        path.chmod(0o700)
    copy(nodes, "model")
    assert_same(nodes)


@needs_strace
def test_a_full_disk_stops_one_node_and_is_not_left_full(nodes):
    fill(nodes.folder / "a/model/big", 40 * MIB)
    strike(nodes, "b", "error=ENOSPC:when=3+")
    (error,) = errors(copy(nodes, "model", status=1)[0]).items()
    assert error == ("b", f"cannot write {HOME}/model/big: No space left on device")
    assert not os.listdir(nodes.folder / "b/model")
    assert_same(nodes, "c")


@needs_strace
def test_a_killed_receiver_stops_no_other_and_resumes_with_the_blocks_that_are_right(nodes):
    fill(nodes.folder / "a/model/big", 48 * MIB)
    strike(nodes, "b", "signal=KILL:when=21")
    report, said = copy(nodes, "model", status=1)
    assert list(errors(report)) == ["b"] and "b: its receiver was killed" in said
    assert_same(nodes, "c")

    (nodes.folder / "b/way").unlink()
    (nodes.folder / "a/model").chmod(0o555)
    (draft,) = (nodes.folder / "b/model").iterdir()
    with draft.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert "another copy is writing it" in copy(nodes, "model", status=1)[1]
        assert draft.parent.stat().st_mode & stat.S_IWUSR  # as that one still needs
        file.write(b"spoilt")
    assert copy(nodes, "model")[0]["sent_bytes"] // MIB == 48 - 20 + 1
    assert_same(nodes)


def test_a_stream_feeds_a_command_whose_words_no_shell_reads(nodes):
    data = random.randbytes(9 * MIB + 1)
    words = ("a b", "$HOME", "--", "-", "")
    script = 'cat >got; printf "%s\\0" "$@" >words; printf "loaded\\033"'
    report, said = copy(nodes, "-", "--", "sh", "-c", script, "sh", *words, input=data)
    assert report["bytes"] == len(data)
    for name in "bc":
        assert (nodes.folder / name / "got").read_bytes() == data
        assert (nodes.folder / name / "words").read_text() == "\0".join(words) + "\0"
        assert f"{name}: loaded\\x1b\n" in said


def test_a_stream_goes_on_without_a_node_whose_command_fails(nodes):
    data = random.randbytes(40 * MIB)
    script = "[ $NODE = c ] || { head -c 5000000 >got; exit 3; }; cat >got"
    report, _ = copy(nodes, "-", "--", "sh", "-c", script, input=data, status=1)
    assert errors(report) == {"b": "sh exited with status 3"}
    assert (nodes.folder / "c/got").read_bytes() == data


@pytest.mark.parametrize("victim", ["sender", "receiver"])
def test_a_command_never_takes_a_broken_stream_for_a_whole_one(nodes, victim):
    script = "echo $$ >pid; echo $PPID >receiver; cat >got; touch whole"
    home = nodes.folder / "b"
    with start(nodes, "-", "b", "--", "sh", "-c", script, stdin=subprocess.PIPE) as sender:
        os.write(sender.stdin.fileno(), b"begun")
        until(lambda: (home / "got").exists() and (home / "got").read_bytes() == b"begun")
        os.kill(sender.pid if victim == "sender" else int((home / "receiver").read_text()), 9)
    until(lambda: not Path("/proc", (home / "pid").read_text().strip(), "cwd").exists())
    assert not (home / "whole").exists()


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ((), 2, "copy needs a path"),
        (("-",), 2, "- [HOST...] -- COMMAND"),
        (("-", "--to", "x", "--", "cat"), 2, "--to is not for a stream"),
        (("absent",), 1, "absent: No such file"),
        (("/dev/null",), 1, "neither a file nor a folder"),
        (("f", "a"), 1, "no other node"),
        (("f", "nowhere"), 1, "nowhere: ssh: Could not resolve"),
        (("f", "--to", "/dev/null/x"), 1, "b: cannot make the folder /dev/null/x: Not a dir"),
        (("-", "--", "absent"), 1, "b: cannot run absent: No such file"),
    ],
)
def test_bad_input_is_named(nodes, words, status, cause):
    fill(nodes.folder / "a/f", 1)
    assert cause in copy(nodes, *words, status=status)[1]
