# SPDX-License-Identifier: MIT
"""What our runtime makes of a bundle. The one behind it prints the file that it was to read."""

import copy
import json
import os

import pytest
from setup_shapes import sh
from twrlab.host import build_dir, native_arch

LIB = build_dir(native_arch()) / "lib"
RUNTIME = "/var/lib/twinrail-runtime/docker"
FRONT, PRELOADS = "/opt/twinrail/twinrail-nccl.so", "/etc/ld.so.preload"
UNLIMITED = 2**64 - 1
MEMLOCK = {"type": "RLIMIT_MEMLOCK", "hard": UNLIMITED, "soft": UNLIMITED}
STACK = {"type": "RLIMIT_STACK", "hard": UNLIMITED, "soft": 2**63}
GROUP = 61000
HOOK = {"prestart": [{"path": "/usr/bin/nvidia-container-runtime-hook"}]}
SPEC = {
    "ociVersion": "1.0.2",
    "root": {"path": "rootfs", "readonly": True},
    "process": {
        "user": {"uid": 1000, "gid": 1000},
        "env": ["NVIDIA_VISIBLE_DEVICES=all", 'ODD=é "18446744073709551615" \\u0000'],
        "rlimits": [STACK],
    },
    "hooks": HOOK,
    "mounts": [
        {"destination": "/proc", "type": "proc"},
        {"destination": "/dev", "type": "tmpfs"},
    ],
    "linux": {
        "namespaces": [{"type": "mount"}],
        "resources": {"devices": [{"allow": False, "access": "rwm"}], "memory": {"swap": -1}},
    },
}

pytestmark = pytest.mark.front


@pytest.fixture(autouse=True)
def _enabled(lab):
    sh(
        lab,
        0,
        """printf '#!/bin/sh\\ncat /tmp/bundle/config.json\\n' >/usr/local/sbin/runc
        chmod +x /usr/local/sbin/runc; twinrail enable --local --yes
        rm -rf /tmp/bundle /tmp/volume; mkdir -p /tmp/bundle/rootfs/etc /tmp/volume
        echo secret >/tmp/volume/secret""",
    )


def spec(env=(), mounts=(), linux=(), **parts):
    made = copy.deepcopy(SPEC) | parts
    made["process"]["env"] += env
    made["mounts"] += mounts
    made["linux"] |= linux
    return made


def bind(source, destination, *options):
    return {"destination": destination, "source": source, "options": ["rbind", *options]}


def call(lab, text, words="--root /run/x create --bundle /tmp/bundle job", image=""):
    script = f"cd /tmp/bundle/rootfs\n{image}\ncat >../config.json; exec {RUNTIME} {words}"
    return lab.on(0, "sh", "-ec", script, input=text)


def create(lab, given, **options):
    done = call(lab, json.dumps(given), **options)
    assert not done.stderr
    return json.loads(done.stdout)


def sources(made):
    return {mount["destination"]: mount.get("source") for mount in made["mounts"]}


def assert_untouched(lab, given, why="", **options):
    text = json.dumps(given, indent=1)
    done = call(lab, text, **options)
    assert done.stdout == text
    assert why in done.stderr
    assert done.stderr.count("\n") == bool(why)


def test_a_container_gets_what_it_needs_and_keeps_all_that_it_had(lab):
    made = create(lab, SPEC)
    number = int(sh(lab, 0, "stat -c %r /dev/twinrail"))
    device = {"type": "c", "major": os.major(number), "minor": os.minor(number)}
    expected = spec(
        linux={
            "devices": [
                {**device, "path": "/dev/twinrail", "fileMode": 0o660, "uid": 0, "gid": GROUP}
            ]
        }
    )
    expected["linux"]["resources"]["devices"].append({**device, "allow": True, "access": "rwm"})
    expected["process"]["rlimits"].append(MEMLOCK)
    expected["process"]["user"]["additionalGids"] = [GROUP]
    added = made["mounts"][2:]
    assert made == expected | {"mounts": SPEC["mounts"] + added}
    assert all("ro" in mount["options"] for mount in added)
    assert sources({"mounts": added}) == {
        FRONT: str(LIB / "twinrail-nccl.so"),
        "/opt/twinrail/twinrail-net.so": str(LIB / "twinrail-net.so"),
        "/opt/twinrail/twinrail-sockets.so": str(LIB / "twinrail-sockets.so"),
        PRELOADS: str(LIB / "ld.so.preload"),
        "/run/twinrail": "/run/twinrail",
    }
    assert create(lab, made) == made
    assert sh(lab, 0, "cd /tmp/bundle/rootfs; find").split() == [".", "./etc"]


@pytest.mark.parametrize(
    "given",
    [
        spec(hooks={}, linux={"devices": [{"path": "/dev/nvidia0"}]}),
        spec(hooks={}, mounts=[bind("/dev/null", "/dev/nvidia0")]),
        spec(env=["NVIDIA_VISIBLE_DEVICES=void", "DOCKER_RESOURCE_NVIDIA_GPU=GPU-1"]),
        spec(linux={"namespaces": [{"type": "network", "path": "/proc/1/ns/net"}]}),
        spec(env=["TWINRAIL_DISABLE=1", "TWINRAIL_DISABLE=0"]),
        spec(mounts=[{"destination": "/run", "type": "tmpfs"}, bind("/tmp/volume", "/opt")]),
    ],
    ids=["cdi", "rootless-cdi", "swarm", "network-by-path", "opted-in", "over-mounts"],
)
def test_every_way_to_a_gpu_and_the_hosts_network_counts(lab, given):
    assert "/run/twinrail" in sources(create(lab, given))


@pytest.mark.parametrize(
    "given",
    [
        spec(hooks={}),
        spec(env=["NVIDIA_VISIBLE_DEVICES=none"]),
        spec(hooks={}, linux={"devices": [{"path": "/dev/nvidiactl"}]}),
        spec(linux={"namespaces": [{"type": "network"}]}),
        spec(env=["TWINRAIL_DISABLE=1"]),
    ],
    ids=["cuda-image-alone", "no-gpu", "no-gpu-device", "own-network", "opted-out"],
)
def test_other_containers_are_untouched(lab, given):
    assert_untouched(lab, given)


@pytest.mark.parametrize(
    ("image", "place", "own"),
    [
        ("printf 'libm.so.6 # own' >etc/ld.so.preload", PRELOADS, "libm.so.6 # own"),
        ("echo in >list; ln -s ../../../../../list etc/ld.so.preload", "/list", "in\n"),
        ("ln -s /tmp/volume/secret etc/ld.so.preload", "/tmp/volume/secret", ""),
        ("ln -s ../../../volume/secret etc/ld.so.preload", "/volume/secret", ""),
        ("rmdir etc; ln -s /tmp/volume etc", "/tmp/volume/ld.so.preload", ""),
        ("rmdir etc", PRELOADS, ""),
    ],
    ids=["file", "link", "absolute-link-out", "relative-link-out", "folder-link-out", "no-etc"],
)
def test_the_images_own_list_follows_ours_and_links_stay_inside(lab, image, place, own):
    made = create(lab, SPEC, image=image)
    assert sh(lab, 0, f"cat {sources(made)[place]}") == f"{FRONT}\n{own}"
    assert create(lab, made) == made


def test_a_list_that_the_owner_has_mounted_follows_ours(lab):
    made = create(lab, spec(mounts=[bind("/tmp/volume/secret", PRELOADS, "ro")]))
    assert sh(lab, 0, f"cat {sources(made)[PRELOADS]}") == f"{FRONT}\nsecret\n"


@pytest.mark.parametrize(
    ("image", "why"),
    [
        ("mkfifo etc/ld.so.preload", "Not a regular file"),
        ("mkdir etc/ld.so.preload", "Not a regular file"),
        ("ln -s /dev/null etc/ld.so.preload", "Not a regular file"),
        ("ln -s /proc/1/environ etc/ld.so.preload", "Read-only"),
        ("ln -s ld.so.preload etc/ld.so.preload", "Too many levels"),
        ("ln -s /data/secret etc/ld.so.preload", "link into a mount"),
        ("truncate -s 1T etc/ld.so.preload", "too large"),
        ("touch opt", "Not a directory"),
        ("ln -s /data opt", "Read-only"),
    ],
)
def test_a_container_that_cannot_take_our_mounts_runs_as_it_is(lab, image, why):
    assert_untouched(lab, spec(mounts=[bind("/tmp/volume", "/data", "ro")]), why, image=image)


@pytest.mark.parametrize(
    ("image", "source"),
    [
        ("ln -s /data/new/file etc/ld.so.preload", "/tmp/volume"),
        ("ln -s /data opt", "/tmp/volume"),
        ("ln -s /opt data", "/tmp/volume"),
        ("ln -s /etc/ld.so.preload data", "/tmp/volume/secret"),
    ],
)
def test_an_image_cannot_have_root_read_or_make_files_in_a_volume(lab, image, source):
    assert_untouched(lab, spec(mounts=[bind(source, "/data")]), "link into a mount", image=image)


def test_a_mount_keeps_the_hosts_noexec(lab):
    sh(lab, 0, "mount --bind -o noexec /run/twinrail /run/twinrail")
    made = create(lab, SPEC)
    sh(lab, 0, "umount /run/twinrail")
    unrunnable = [m["destination"] for m in made["mounts"] if "noexec" in m.get("options", ())]
    assert unrunnable == ["/run/twinrail"]


def test_a_rootless_container_never_loses_its_own_groups(lab):
    def rootless(groups):
        given = spec()
        given["process"]["user"]["additionalGids"] = groups
        script = f"cat >/tmp/bundle/config.json; unshare -r {RUNTIME} create -b /tmp/bundle job"
        return json.loads(lab.on(0, "sh", "-ec", script, input=json.dumps(given)).stdout)

    assert rootless([1000])["annotations"] == {"run.oci.keep_original_groups": "1"}
    assert "annotations" not in rootless([1000, 2000])


def test_a_container_runs_as_it_is_if_its_configuration_leaves_no_way(lab):
    sh(lab, 0, "mkdir -p /tmp/fixed; mount -t tmpfs -o ro none /tmp/fixed")
    assert_untouched(lab, spec(root={"path": "/tmp/fixed"}), "Read-only")
    assert_untouched(lab, spec(linux={"namespaces": [{"type": "user"}]}), "user namespace")
    assert_untouched(lab, spec(mounts=[bind("/run", "/run", "rshared")]), "spread to the host")
    assert_untouched(lab, SPEC | {"mounts": 7}, '"mounts"')
    done = call(lab, "{ torn")
    assert done.stdout == "{ torn"
    assert "not valid JSON" in done.stderr


def test_exec_gets_the_group_and_the_limit_until_the_container_is_deleted(lab):
    process = {"user": {"uid": 7, "additionalGids": [7]}, "rlimits": [MEMLOCK | {"soft": 64}]}
    enter = "exec --process /tmp/bundle/config.json --detach"
    create(lab, SPEC)
    assert create(lab, process, words=f"{enter} job") == {
        "user": {"uid": 7, "additionalGids": [7, GROUP]},
        "rlimits": [MEMLOCK],
    }
    assert_untouched(lab, process, words=f"{enter} other")
    assert_untouched(lab, SPEC, words="delete --force job")
    assert_untouched(lab, process, words=f"{enter} job")


def test_the_real_runtime_runs_if_ours_crashes_or_is_gone(lab):
    link = "/var/lib/twinrail-runtime/enabled"
    sh(lab, 0, "printf '#!/bin/sh\\nkill -PIPE $$' >/tmp/crash; chmod +x /tmp/crash")
    for target in ("/tmp/crash", "/tmp/gone"):
        assert_untouched(lab, SPEC, image=f"ln -sf {target} {link}")


def test_a_node_that_will_be_on_verbs_gives_those_devices_with_its_daemon_down(lab):
    def devices(change):
        return {device["path"] for device in create(lab, SPEC, image=change)["linux"]["devices"]}

    verbs = "/dev/infiniband/uverbs0"
    assert verbs not in devices("labctl daemon stop; mkdir -p /etc/twinrail")
    assert verbs in devices("echo backend = verbs >/etc/twinrail/twinrail.conf")
    assert verbs in devices("rm -r /etc/twinrail; mv /dev/twinrail /dev/away")
    mark = "/opt/twinrail/added-verbs"
    assert mark in sources(create(lab, SPEC))
    assert mark not in sources(create(lab, spec(linux={"devices": [{"path": verbs}]})))
    sh(lab, 0, "mv /dev/away /dev/twinrail; labctl daemon start")


def test_a_daemon_that_hangs_or_has_never_run_stops_nothing(lab):
    sh(lab, 0, "kill -STOP $(cat /run/twinraild.pid)")
    served = create(lab, SPEC)
    sh(lab, 0, "kill -CONT $(cat /run/twinraild.pid); labctl daemon stop; rm -r /run/twinrail")
    assert create(lab, SPEC) == served
    folder = sh(lab, 0, "stat -c %i /run/twinrail")
    sh(lab, 0, "labctl daemon start")
    assert sh(lab, 0, "stat -c %i /run/twinrail") == folder
