# SPDX-License-Identifier: MIT
"""`twinrail run`, `env` and the jobs in `status`, on real nodes and in real root file systems."""

import json
import re
import subprocess
import sys
import time

import pytest
from twrlab import apt, cache, catalog
from twrlab.cluster import wait_until_ready
from twrlab.docker import start_ssh
from twrlab.host import CHECKOUT, LabError, build_dir, native_arch, run, this_host

BUILD = build_dir(native_arch())
PACKAGES = ("dash", "libc6", "libstdc++6")
OLD_GLIBC = {"debian": "bullseye", "ubuntu": "focal"}
NEWER = {"debian": ("trixie",)}
WHERE = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
int main(void)
{
    void *nccl = dlopen("libnccl.so.2", RTLD_NOW);
    Dl_info ours, theirs;
    return !(nccl && dladdr(dlsym(nccl, "ncclAllReduce"), &ours) &&
             dladdr(dlsym(nccl, "ncclGetVersion"), &theirs) &&
             printf("%s %s", ours.dli_fname, theirs.dli_fname));
}
"""


def distribution_root(suites, packages=PACKAGES):
    def fill(root):
        with apt.archive(this_host(), suites, native_arch(), root) as archive:
            archive.download_with_dependencies(packages)
            archive.unpack(root)
        (root / "env").write_text("LD_PRELOAD=libm.so.6\nNCCL_NET_PLUGIN=none\n")

    return cache.entry(f"image-{suites[0]}-{len(packages)}", (packages, native_arch()), fill)


def compile_c(compiler, source, output, *flags):
    argv = [compiler, "-xc", "-", "-o", output, *flags]
    subprocess.run(argv, input=source, text=True, check=True)


@pytest.fixture(scope="module")
def image():
    return distribution_root(catalog.base_suites(this_host()))


@pytest.fixture
def old_image():
    try:
        return distribution_root((OLD_GLIBC[this_host().distribution],))
    except LabError as error:
        pytest.skip(f"the mirror has no release with an older glibc: {error}")


@pytest.fixture
def musl_image(lab):
    """Its shell is a program that prints what the others' are asked to."""
    root = lab.share / "musl"
    for name in ("bin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    (root / "env").touch()
    compile_c("musl-gcc", '#include <stdio.h>\nint main(void) { puts("ran"); }', root / "bin/sh")
    subprocess.run(f'cp /lib/ld-musl-* "{root}/lib"', shell=True, check=True)
    return root


@pytest.fixture
def docker(lab):
    link = lab.share / "docker"
    if not link.is_symlink():
        link.symlink_to(CHECKOUT / "tests/lab/chroot-engine")
    return link


def chosen(lab, node):
    done = lab.on(node, "twinrail", "env", "--json", user=True)
    return json.loads(done.stdout)["variables"]


def status(lab, node):
    return json.loads(lab.on(node, "twinrail", "status", "--json", user=True).stdout)


def jobs(lab, node):
    return status(lab, node)["jobs"]


def until(look):
    deadline = time.monotonic() + 60
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


def test_env_picks_the_cable(lab):
    for node in (0, 1):
        variables = chosen(lab, node)
        for name in ("NCCL", "GLOO", "TP"):
            assert variables[f"{name}_SOCKET_IFNAME"] == "enp1s0f0np0"
        assert variables["VLLM_HOST_IP"] == lab.address(node, 0, "a")
        assert variables["UCX_NET_DEVICES"] == "rocep1s0f0:1,roceP2p1s0f0:1,enp1s0f0np0"
        assert variables["UCX_IB_ROCE_REACHABILITY_MODE"] == "local_subnet"


def test_status_shows_a_jobs_calls_and_both_rails(lab):
    words = ["twinrail", "run", "--", "python3", CHECKOUT / "tests/cli/job_rank.py", "hush"]
    ranks = [lab.start(n, *words, n, 3, 1 << 20, user=True, stdin=subprocess.PIPE) for n in (0, 1)]
    pid = int(ranks[0].stdout.readline())
    (job,) = until(lambda: [job for job in jobs(lab, 0) if job["served"] == 3])
    assert (job["pid"], job["program"], job["uses"]) == (pid, "python3", ["native"])
    assert [rail["peer"] for rail in job["rails"]] == ["node1", "node1"]
    assert [rail["tx_bytes"] for rail in job["rails"]] == pytest.approx([3 << 19] * 2, rel=0.05)
    (far,) = status(lab, 1)["peers"]
    assert (far["version"], far["jobs"]) == (status(lab, 0)["version"], [job])
    table = lab.on(1, "setpriv", "--reuid=65534", "--clear-groups", "twinrail", "status").stdout
    print(table)
    assert re.search(rf"node0 +- +{pid} +\S+ +python3 +native +3 +0 +node1 +\d +1.5 MiB", table)
    assert "hush" not in table
    for rank in ranks:
        rank.stdin.close()
    assert [rank.wait(60) for rank in ranks] == [0, 0]
    until(lambda: not jobs(lab, 0))


@pytest.mark.long
@pytest.mark.lab(backend="verbs")
def test_containers_run_on_verbs_with_an_rdma_core_of_their_own(lab, docker, image):
    spec = lab.on(0, "twinrail", "run", "--dry-run", "--", docker, "run", image, "/bin/sh").stdout
    assert "/dev/infiniband/uverbs0" in spec and "/dev/twinrail" not in spec
    assert ("added-verbs" in spec) == (BUILD / "lib/twinrail-nccl.so").exists()
    own = ["twinrail", "run", "--dry-run", "--", docker, "run", "--device=/dev/infiniband", image]
    assert "added-verbs" not in lab.on(0, *own).stdout
    client = ["--volume", f"{BUILD}/tests/bin/twr-test-client:/client:ro", image, "/client"]
    words = ["twinrail", "run", "--", docker, "run", *client, "reduce", 0, "stop"]
    assert "needs the package ibverbs-providers" in lab.on(0, *words, check=False).stderr

    suites = NEWER.get(this_host().distribution) or catalog.base_suites(this_host())
    own = distribution_root(suites, (*PACKAGES, "ibverbs-providers"))
    test_unprivileged_containers_carry_data_over_the_plugin(lab, docker, own)


def test_unprivileged_containers_carry_data_over_the_plugin(lab, docker, image):
    meeting = lab.share / "meeting"
    meeting.mkdir()
    meeting.chmod(0o777)
    driver = BUILD / "tests/bin/twinrail-net-driver"
    options = ["--network", "host", "--name", "job", "-e", "NCCL_NET=IB", "-e", "TWINRAIL_LOG=1"]
    options += ["--volume", f"{driver}:/driver:ro", "--volume", f"{meeting}:/meeting:rw"]

    def run(node):
        lab.on(node, "twinrail", "run", "--", docker, "run", *options, image, "/bin/sh", "-c", ":")
        script = f"exec /driver /opt/twinrail/twinrail-net.so /meeting {node} 12"
        return lab.start(node, docker, "exec", "job", "/bin/sh", "-c", script)

    sender = run(0)
    (job,) = until(lambda: jobs(lab, 0))
    assert (job["uid"], job["program"], job["uses"]) == (1000, "driver", ["plugin"])
    receiver = run(1)
    assert "ok v12 window" in receiver.communicate(timeout=120)[0]
    summary = sender.communicate(timeout=120)[1]
    assert (sender.returncode, receiver.returncode) == (0, 0)
    rails = [int(size) for size in re.findall(r"sent (\d+) bytes to node1", summary)]
    assert len(rails) == 2 and min(rails) > 0.45 * sum(rails)


@pytest.mark.front
def test_an_image_keeps_its_preloads_and_an_export_does_not_lose_the_front(lab, docker, image):
    own = lab.share / "own"
    (own / "etc").mkdir(parents=True)
    (own / "etc/ld.so.preload").write_text("libresolv.so.2")
    subprocess.run(["cp", "-P", *(image / n for n in ("bin", "lib", "lib64")), own], check=True)
    for name in ("usr", "env"):
        (own / name).symlink_to(image / name)
    maps = 'while read -r line; do echo "$line"; done </proc/self/maps'
    script = f"echo $LD_PRELOAD; export LD_PRELOAD=libanl.so.1; /bin/sh -c '{maps}'"
    words = [docker, "run", "--network", "host", own, "/bin/sh", "-c", script]
    done = lab.on(0, "twinrail", "run", "--", *words)
    assert (done.stdout.split()[0], done.stderr) == ("libm.so.6", "")
    for library in ("twinrail-nccl.so", "libresolv.so.2", "libanl.so.1"):
        assert library in done.stdout


@pytest.mark.front
def test_the_front_stands_before_the_images_own_nccl(lab, docker, image):
    found = re.search(r"libnccl\.so\.2 .* => (.*)", subprocess.getoutput("/sbin/ldconfig -p"))
    if not found:
        pytest.skip("NCCL is not installed")
    compile_c("gcc", WHERE, lab.share / "where")
    options = ["--volume", f"{found[1]}:/own/libnccl.so.2:ro", "-e", "LD_LIBRARY_PATH=/own"]
    options += ["--volume", f"{lab.share}/where:/where:ro", "--network", "host"]
    done = lab.on(0, "twinrail", "run", "--", docker, "run", *options, image, "/where")
    assert done.stdout == "/opt/twinrail/twinrail-nccl.so /own/libnccl.so.2"


@pytest.mark.front
@pytest.mark.parametrize("kind", ["musl_image", "old_image"])
def test_an_image_that_cannot_load_the_front_runs_as_before(lab, docker, kind, request):
    words = [docker, "run", "--network", "host", request.getfixturevalue(kind), "/bin/sh"]
    done = lab.on(0, "twinrail", "run", "--", *words, "-c", "echo ran")
    assert (done.stdout, done.stderr) == ("ran\n", "")


def start_nccl_job(lab, folder, scenario):
    """The real front, on the stand-ins for NCCL and the GPU."""
    fake = BUILD / "tests/fake"
    recipe = [f"LD_PRELOAD={fake}/twinrail-nccl.so", f"LD_LIBRARY_PATH={fake}", "TWINRAIL_LOG=1"]
    recipe += ["TEST_NCCL=libnccl.so.2", f"FAKE_ADDRESS={lab.address(0, 0, 'a')}"]
    recipe += ["NCCL_NET=IB", "NCCL_SOCKET_IFNAME=enp1s0f0np0"]
    folder.mkdir()
    words = ["env", "-C", folder, *recipe, "python3", CHECKOUT / "tests/front/front_rank.py"]
    return [lab.start(n, *words, scenario, n, 2, stderr=subprocess.STDOUT) for n in (0, 1)]


def outputs(ranks):
    said = [rank.communicate(timeout=60)[0] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0], said
    return said


@pytest.mark.front
def test_the_front_sums_between_nodes(lab):
    for said in outputs(start_nccl_job(lab, lab.share / "sum", "one_sum")):
        assert "served 1, forwarded 0" in said


@pytest.mark.front
@pytest.mark.parametrize("stopped", [None, 0, 1])
def test_a_stopped_daemon_leaves_every_rank_on_the_recipes_network(lab, stopped):
    def job_as_seen_from(node):
        folder = lab.share / f"without-{stopped}"
        ranks = start_nccl_job(lab, folder, "idles")
        until(lambda: len(list(folder.glob("made.*"))) == 2)
        report = json.loads(lab.on(node, "twinrail", "doctor", "--json", check=False).stdout)
        (folder / "enough").touch()
        found = [f["evidence"] for f in report["findings"] if f["id"] == "not-on-twinrail"]
        return outputs(ranks), found

    if stopped is None:
        ranks, found = job_as_seen_from(0)
        assert all("Using network twinrail" in said for said in ranks) and not found
        return
    lab.on(stopped, "labctl", "daemon", "stop")
    ranks, (found,) = job_as_seen_from(1 - stopped)
    for said in ranks:
        assert "Using network IB" in said
        line = f"all calls go to NCCL: rank {stopped} on node{stopped} .* twinraild is not running"
        assert len(re.findall(line, said)) == 1, said
    assert "a member's twinraild does not answer" in found
    lab.on(stopped, "labctl", "daemon", "start")
    wait_until_ready(lab)


@pytest.mark.front
@pytest.mark.lab(bare=True)
@pytest.mark.parametrize(
    ("devices", "network"), [("", "IB"), ("=rocep1s0f1:1", "Socket"), ("^roce", "Socket")]
)
def test_a_later_communicator_falls_to_rdma_if_the_recipe_leaves_it_a_port(lab, devices, network):
    fake = BUILD / "tests/fake"
    recipe = {"LD_PRELOAD": f"{fake}/twinrail-nccl.so", "LD_LIBRARY_PATH": str(fake)}
    recipe |= {"TEST_NCCL": "libnccl.so.2", "NCCL_NET": None, "NCCL_IB_HCA": devices}
    script = f"""import dataclasses, tempfile, front_cases
case = front_cases.CASES["one-rank-no-longer-can"]
case = dataclasses.replace(case, networks="twinrail {network}")
front_cases.check(case, tempfile.mkdtemp(), {recipe})"""
    lab.on(0, "env", "-C", CHECKOUT / "tests/front", "python3", "-c", script)


@pytest.mark.front
def test_an_interface_that_a_container_exports_is_replaced_if_this_node_lacks_it(
    lab, docker, image
):
    """The port in this recipe exists, but has no cable."""
    source = """#include <stdio.h>
    #include <stdlib.h>
    void Py_Initialize(void) {}
    int main(void) { printf("%s %s", getenv("GLOO_SOCKET_IFNAME"), getenv("VLLM_HOST_IP")); }"""
    compile_c("gcc", source, lab.share / "python", "-rdynamic")
    options = ["--network", "host", "--volume", f"{lab.share}/python:/python:ro"]
    script = "export GLOO_SOCKET_IFNAME=enp1s0f1np1 VLLM_HOST_IP=10.1.0.1; /python"
    words = ["twinrail", "run", "--", docker, "run", *options, image, "/bin/sh", "-c", script]
    for node, replaced in ((0, 1), (1, 2)):
        done = lab.on(node, *words)
        assert done.stdout == f"enp1s0f0np0 {lab.address(node, 0, 'a')}"
        assert (done.stderr.count("\n"), done.stderr.count("=")) == (1, replaced), done.stderr


def test_sockets_follow_the_addresses_of_half_a(lab):
    def change(node, *words):
        lab.on(node, "ip", "-4", "address", *words, "dev", "enp1s0f0np0")

    def await_half(half, nodes=(0, 1)):
        for node in nodes:
            until(lambda n=node: chosen(lab, n).get("VLLM_HOST_IP") == lab.address(n, 0, half))

    lab.each(lambda node: change(node, "flush"))
    await_half("b")
    assert chosen(lab, 1)["GLOO_SOCKET_IFNAME"] == "enP2p1s0f0np0"

    lab.each(lambda node: change(node, "add", f"{lab.address(node, 0, 'a')}/24"))
    await_half("a")

    # This becomes the half's first address, and Gloo listens on it. Node 1 has no way to it yet.
    change(0, "add", "169.254.0.1/16", "scope", "link")
    await_half("b", [0])
    change(1, "add", "169.254.0.2/16", "scope", "link")
    await_half("a")


GLOO_JOB = """
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
rank = dist.get_rank()
terms = torch.arange(100000) * (rank + 1)
dist.all_reduce(terms)
right = torch.equal(terms, torch.arange(100000) * 10)
print(rank, os.environ["GLOO_SOCKET_IFNAME"], os.environ["MASTER_ADDR"], right)
dist.destroy_process_group()
"""


def pytorch():
    """On amd64 PyPI's wheel brings CUDA's libraries along, and runs on the CPU all the same."""
    wanted = "torch==2.11.0"
    pip = [sys.executable, "-m", "pip", "install", "--no-cache-dir", wanted, "--target"]
    try:
        return cache.entry("pytorch", (wanted, sys.version_info[:2]), lambda to: run(*pip, to))
    except LabError as error:
        pytest.skip(f"cannot get PyTorch: {error}")


@pytest.mark.long
@pytest.mark.lab(topology="ring", nodes=4, memory=2048)
def test_real_pytorch_runs_with_gloo_round_a_ring_from_one_command(lab):
    packages = pytorch()
    start_ssh(lab)
    # Only set-up is told how ssh knows the opposite node.
    lab.on(1, "sed", "-i", "s/^Host node3/Host far/", "/root/.ssh/config")
    lab.on(1, "twinrail", "setup", "--yes", "--no-enable", "far", timeout=300)
    head = json.loads(lab.on(1, "twinrail", "status", "--json").stdout)["address"]
    (lab.share / "job.py").write_text(GLOO_JOB)
    torchrun = ["env", f"PYTHONPATH={packages}", sys.executable, "-m", "torch.distributed.run"]
    places = "--nnodes {nodes} --node-rank {rank} --master-addr {head} --master-port 29500"
    argv = ["twinrail", "run", "--all", "--", *torchrun, *places.split(), lab.share / "job.py"]
    lines = lab.on(1, *argv, timeout=600).stdout.splitlines()
    for rank, node in enumerate([1, 0, 3, 2]):
        assert f"node{node}: {rank} twinrail0 {head} True" in lines
