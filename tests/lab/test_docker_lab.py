# SPDX-License-Identifier: MIT
"""`twinrail enable` and `twinrail run --all` under a real Docker engine, over real ssh."""

import json
import re
import shlex
import shutil

import pytest
from setup_shapes import sh, until
from twrlab import docker, packages
from twrlab.host import CHECKOUT, LAB, SYSTEM_PATH, build_dir, native_arch, run

BUILD = build_dir(native_arch())
FRONT = "/opt/twinrail/twinrail-nccl.so"
GPU = "--gpus all --network host"
HOST_PROGRAMS = "-v /usr:/usr:ro"
HAS_FRONT = f"bash -c 'busybox grep -q {FRONT} /proc/$$/maps && echo front || echo plain'"

pytestmark = [pytest.mark.long, pytest.mark.lab(kernel="6.12", memory=2048), pytest.mark.front]


@pytest.fixture(autouse=True)
def _engines(lab):
    if not (lab.share / "image.tar").exists():
        docker.start(lab)


def switch(lab, command, *words):
    done = lab.on(0, "twinrail", command, "--yes", "--json", *words, timeout=300)
    return json.loads(done.stdout)["nodes"][0]


def idle(lab, name, options=GPU):
    sh(lab, 0, f"docker run -d --stop-timeout 0 --name {name} {options} job busybox sleep inf")


def inside(lab, name):
    return sh(lab, 0, f"docker exec {name} {HAS_FRONT}").strip()


def default_runtime(lab):
    return sh(lab, 0, "docker info --format '{{.DefaultRuntime}}'").strip()


def test_enabling_restarts_nothing_and_its_containers_outlast_it(lab):
    idle(lab, "older")
    started = "docker inspect --format '{{.State.Pid}} {{.State.StartedAt}}' older"
    before = sh(lab, 0, started)
    assert switch(lab, "enable", "--local")["to_remake"] == ["older"]
    idle(lab, "newer")
    assert (inside(lab, "older"), inside(lab, "newer")) == ("plain", "front")

    switch(lab, "disable", "--local")
    assert (default_runtime(lab), inside(lab, "newer")) == ("runc", "front")
    sh(lab, 0, "docker stop newer; docker start newer")
    assert inside(lab, "newer") == "plain"
    assert switch(lab, "enable", "--local")["to_restart"] == ["newer"]
    assert sh(lab, 0, started) == before

    sh(lab, 0, "docker rm --force older newer")
    switch(lab, "disable", "--local")
    assert default_runtime(lab) == "runc"
    assert not sh(lab, 0, "ls -A /etc/docker/daemon.json /var/lib/twinrail-runtime", False)


def test_an_owners_script_carries_checked_data_over_both_rails(lab):
    switch(lab, "enable")
    meeting = lab.share / "meeting"
    meeting.mkdir()
    meeting.chmod(0o777)
    options = f"-v {BUILD}/tests/bin/twinrail-net-driver:/driver:ro -v {meeting}:/meeting"
    command = f"{HAS_FRONT}; exec /driver /opt/twinrail/twinrail-net.so /meeting $RANK 12"
    words = [LAB / "guest/launch-like-owners", "node1", f"{options} -e TWINRAIL_LOG=1", command]
    done = lab.on(0, *words, timeout=600)
    assert done.stdout.splitlines().count("front") == 2
    assert "ok v12 window" in done.stdout
    rails = [int(size) for size in re.findall(r"sent (\d+) bytes to node1", done.stderr)]
    assert len(rails) == 2
    assert min(rails) > 0.45 * sum(rails)


@pytest.mark.parametrize(
    ("options", "result"),
    [
        ("--network host", "plain"),
        ("--gpus all --network none", "plain"),
        (f"{GPU} -e TWINRAIL_DISABLE=1", "plain"),
        (f"{GPU} -v /mnt:/opt:ro", "plain"),
        (f"{GPU} --read-only --user 1000 --ulimit memlock=-1", "front"),
    ],
)
def test_which_containers_get_it(lab, options, result):
    switch(lab, "enable", "--local")
    assert sh(lab, 0, f"docker run --rm {options} job {HAS_FRONT}").strip() == result


def test_the_first_call_to_nccl_loads_the_rest_of_the_front(lab):
    switch(lab, "enable", "--local")
    script = """import ctypes
ctypes.CDLL("/fake/libnccl.so.2").ncclGetUniqueId(ctypes.create_string_buffer(128))
print(open("/proc/self/maps").read())"""
    options = f"{GPU} {HOST_PROGRAMS} -v {BUILD}/tests/fake:/fake:ro".split()
    done = lab.on(0, "docker", "run", "--rm", *options, "job", "/usr/bin/python3", "-c", script)
    assert "/opt/twinrail/twinrail-net.so" in done.stdout


@pytest.mark.parametrize(("own", "disabled"), [("", "1"), ("--device /dev/infiniband", "0")])
def test_nccl_is_kept_from_verbs_devices_that_only_we_have_added(lab, own, disabled):
    switch(lab, "enable", "--local")
    script = "TWINRAIL_DISABLE=1 NCCL_IB_DISABLE=0 printenv NCCL_IB_DISABLE; echo /dev/*/uverbs0"
    options = f"{GPU} {own} {HOST_PROGRAMS}"
    sh(lab, 0, "mv /dev/twinrail /dev/away")
    done = lab.on(0, "docker", "run", "--rm", *options.split(), "job", "bash", "-c", script)
    sh(lab, 0, "mv /dev/away /dev/twinrail")
    assert done.stdout == f"{disabled}\n/dev/infiniband/uverbs0\n"


def test_an_image_saved_here_is_loaded_there(lab):
    sh(lab, 0, "docker tag job copied")
    said = sh(lab, 0, "docker save copied | twinrail copy - -- docker load 2>&1")
    assert "node1: Loaded image: copied:latest" in said
    assert sh(lab, 1, "docker run --rm --network host copied busybox echo ran") == "ran\n"


def test_odd_images_run(lab):
    switch(lab, "enable", "--local")
    script = f"""mkdir -p /tmp/odd/etc; cd /tmp/odd; cp /run/lab/bin/busybox /lib/ld-musl-* .
        mkdir lib; mv ld-musl-* lib; cp "$LAB_SHARE/musl" .; echo host >/tmp/secret
        ln -s ../../../../../../tmp/secret etc/ld.so.preload; tar -c . | docker import - odd >&2
        docker run --rm {GPU} odd /busybox sh -c '/musl && /busybox cat /etc/ld.so.preload'"""
    (lab.share / "musl.c").write_text('#include <stdio.h>\nint main(void) { puts("musl"); }')
    run("musl-gcc", lab.share / "musl.c", "-o", lab.share / "musl")
    assert sh(lab, 0, script) == f"musl\n{FRONT}\n"


def test_a_container_made_while_the_daemon_is_down_reaches_it_later(lab):
    switch(lab, "enable", "--local")
    sh(lab, 0, "labctl daemon stop; rm -r /run/twinrail")
    options = f"{GPU} --user 1000 {HOST_PROGRAMS} -v {BUILD}/bin/twinrail:/twinrail:ro"
    sh(lab, 0, f"docker run -d --name early {options} job sleep inf")
    sh(lab, 0, "labctl daemon start")
    until(lambda: " up " in sh(lab, 0, "docker exec early /twinrail status", False))
    sh(lab, 0, "docker exec early sh -c ': <>/dev/twinrail'; docker rm --force early")


def test_docker_works_after_disable_if_its_file_was_deleted(lab):
    switch(lab, "enable", "--local")
    sh(lab, 0, "mv /etc/docker/daemon.json /tmp")
    assert "has lost our runtime" in switch(lab, "disable", "--local")["notes"][0]
    assert sh(lab, 0, f"docker run --rm {GPU} job {HAS_FRONT}") == "plain\n"
    sh(lab, 0, "mv /tmp/daemon.json /etc/docker")


def test_a_setting_that_docker_rejects_leaves_all_as_it_was(lab):
    switch(lab, "disable", "--local")
    sh(lab, 0, """echo '{"no-such-key": 1}' >/etc/docker/daemon.json""")
    done = lab.on(0, "twinrail", "enable", "--local", "--yes", check=False, timeout=300)
    assert "did not take up" in done.stderr
    assert sh(lab, 0, "cat /etc/docker/daemon.json") == '{"no-such-key": 1}\n'
    sh(lab, 0, "rm /etc/docker/daemon.json")


@pytest.mark.lab(nodes=1, bare=True, fresh=True)
def test_a_container_made_while_enabled_outlasts_a_purge(lab):
    deb = shutil.copy(packages.build(native_arch())["twinrail"], lab.share)
    installed = f"PATH={SYSTEM_PATH}"
    sh(lab, 0, "rm -f /var/lib/dpkg/statoverride")  # it names the host's groups
    sh(lab, 0, "umount /var/lib/twinrail")  # so that the purge can remove it
    sh(lab, 0, f"{installed}; dpkg --force-depends -i {deb}; twinrail enable --local --yes")
    idle(lab, "survivor")
    sh(lab, 0, f"{installed}; dpkg --purge twinrail; ! command -v twinrail")
    assert (default_runtime(lab), inside(lab, "survivor")) == ("runc", "front")
    sh(lab, 0, "docker stop survivor; docker start survivor")
    assert inside(lab, "survivor") == "plain"


# `twinrail run --all`

# As process 1 with no handler, it does not end on the SIGTERM that a client passes on.
STUBBORN = "--rm --stop-timeout 1 --network host --name rank{rank} job bash -c"
SLEEP = "echo up; exec busybox sleep inf"

_SUDOER = """[ -L /usr/local/sbin/ssh ] || exit 0  # an earlier test has done this
cp -a "$0"/usr "$0"/etc /; chown -R 0:0 /usr/bin/sudo /usr/libexec/sudo /etc/sudo*
chmod 4755 /usr/bin/sudo
cp -L --remove-destination "$(realpath "$(command -v ssh)")" /usr/local/sbin
cp -r /root/.ssh /tmp; chown -R lab /tmp/.ssh; pwconv; echo 'lab:open sesame' | chpasswd
printf 'Defaults timestamp_timeout=0,secure_path="%s"\\n' "$PATH" >/etc/sudoers
printf '%s ALL=(ALL) ALL\\n' root lab >>/etc/sudoers"""

_TYPIST = """
import os, pty, sys
pid, terminal = pty.fork()
if not pid:
    os.execvp(sys.argv[1], sys.argv[1:])
seen, keys = b"", {b"this node: ": b"open sesame\\n", b"same again): ": b"\\n", b"both": b"\\3"}
try:
    while more := os.read(terminal, 999):
        os.write(1, more)
        seen += more + b"both" * ((seen + more).count(b": up") == 2)
        os.write(terminal, b"".join(keys.pop(cue) for cue in list(keys) if cue in seen))
except OSError:
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def ranks_left(lab):
    return "".join(lab.each(lambda node: sh(lab, node, "docker ps -q --filter name=rank")))


def run_all(*words):
    return ["twinrail", "run", "--all", "--", *words]


def test_one_ranks_failure_stops_the_others_container(lab):
    script = f"{HAS_FRONT}; [ {{rank}} = 0 ] || {{ busybox sleep 8; exit 7; }}; {SLEEP}"
    argv = run_all("docker", "run", *STUBBORN.split(), script)
    done = lab.on(0, *argv, check=False, timeout=300)
    assert done.returncode == 7, done.stderr
    assert sorted(done.stdout.splitlines()) == ["node0: front", "node0: up", "node1: front"]
    assert not ranks_left(lab)


def test_the_containers_that_a_script_has_started_are_stopped(lab):
    start = f"docker run -d {STUBBORN} '{SLEEP}'"
    script = f"{start}; {start.replace('}', '}-second')}; [ {{rank}} = 0 ] && exec sleep 600"
    done = lab.on(0, *run_all("sh", "-c", script), check=False, timeout=300)
    assert done.returncode == 1 and len(re.findall("node1: [0-9a-f]{64}", done.stdout)) == 2
    assert not ranks_left(lab)


@pytest.mark.parametrize("script", [[], ["-u", "lab", "--", "sh", "-c", '"$@"', "sh"]])
def test_ctrl_c_stops_containers_behind_a_sudo_that_wants_a_password(lab, script):
    sudo = docker.unpacked("sudo", ["sudo"])
    lab.each(lambda node: lab.on(node, "sh", "-ec", _SUDOER, sudo))
    if script:
        lab.each(lambda node: sh(lab, node, "chown lab /run/docker.sock"))
    argv = run_all("sudo", *script, "docker", "run", *STUBBORN.split(), SLEEP)
    done = lab.on(0, "python3", "-c", _TYPIST, *argv, user=True, check=False, timeout=200)
    assert done.returncode == 130 and done.stdout.count(": up") == 2, done.stdout
    assert "sesame" not in done.stdout and not ranks_left(lab)


# A checkout that is one commit behind. Like the real one, its `make install` restarts the daemon.
_BEHIND = r"""cd /tmp; git init -q upstream; commit='git -c user.name=a -c user.email=a commit -q'
(cd upstream; $commit --allow-empty -m old); git clone -q upstream checkout; cd upstream
printf 'install:\n\tlabctl daemon stop; labctl daemon start; touch installed\n' >Makefile
git add Makefile; $commit -m new"""


def test_the_manuals_one_command_upgrades_every_node(lab):
    sudo = docker.unpacked("sudo", ["sudo"])
    lab.each(lambda node: lab.on(node, "sh", "-ec", _SUDOER, sudo))
    lab.each(lambda node: lab.on(node, "sh", "-ec", _BEHIND, user=True))
    manual = (CHECKOUT / "docs/guide/install.md").read_text()
    (command,) = re.findall("^twinrail run --all .*", manual, re.M)
    typed = ["env", "-C", "/tmp/checkout", "python3", "-c", _TYPIST, *shlex.split(command)]
    lab.on(0, *typed, user=True, timeout=300)
    owners = "cd /tmp/checkout; stat -c %U Makefile installed"
    assert lab.each(lambda node: sh(lab, node, owners)) == ["lab\nroot\n"] * 2


def test_a_cable_that_carries_ssh_is_pulled_and_both_containers_stop(lab):
    job = lab.start(0, *run_all("docker", "run", *STUBBORN.split(), SLEEP))
    assert {job.stdout.readline(), job.stdout.readline()} == {"node0: up\n", "node1: up\n"}
    lab.cable(0, 0, "down")
    assert job.wait(120) == 1 and "node1: the connection was lost" in job.stderr.read()
    until(lambda: not ranks_left(lab))
    lab.cable(0, 0, "up")
