# SPDX-License-Identifier: MIT
"""`twinrail enable` and `disable` with no engine running. test_docker_lab.py has a real one."""

import itertools
import json

import pytest
from setup_shapes import sh, status
from setup_ways import report, setup

FOLDER = "/var/lib/twinrail-runtime"
CONFIG = "/etc/docker/daemon.json"
TOOLKIT = "/etc/nvidia-container-runtime/config.toml"
OURS = {"twinrail": {"path": f"{FOLDER}/docker"}}
NVIDIA = """{ "default-runtime": "nvidia", "mtu": 9000,\r
\t"default-ulimits": {"memlock": {"Hard": 18446744073709551615, "Soft": -1}},\r
\t"runtimes": {"nvidia": {"path": "nvidia-container-runtime", "runtimeArgs": ["-a b", "$c"]}} }"""
RESET = f"""rm -rf {FOLDER} /etc/docker /var/lib/docker /etc/containers /usr/local/sbin/*
    rm -rf /etc/nvidia-container-runtime; mkdir /etc/docker
    fake() {{ printf '#!/bin/sh\\n%s\\n' "$2" >/usr/local/sbin/$1; chmod +x /usr/local/sbin/$1; }}
    fake runc 'echo runc "$@"'; fake crun 'echo crun "$@"'
"""

pytestmark = pytest.mark.front


@pytest.fixture(autouse=True)
def _bare(lab):
    lab.each(lambda node: sh(lab, node, RESET))


def write(lab, path, text, node=0):
    lab.on(node, "sh", "-ec", 'mkdir -p "${0%/*}"; cat >"$0"', path, input=text)


def program(lab, name, body):
    write(lab, f"/usr/local/sbin/{name}", f"#!/bin/sh\n{body}\n")
    lab.on(0, "chmod", "+x", f"/usr/local/sbin/{name}")


def content(lab, path=CONFIG, node=0):
    """Its exact bytes, or "" if there is no such file."""
    return sh(lab, node, f"[ ! -e {path} ] || od -c {path}")


def config(lab):
    return json.loads(sh(lab, 0, f"cat {CONFIG}"))


def local(lab, command):
    done = lab.on(0, "twinrail", command, "--local", "--yes", "--json", check=False)
    said = json.loads(done.stdout)
    assert done.returncode == bool(said["errors"])
    return said


def enabled(lab):
    return [status(lab, node)["enabled"] for node in lab.nodes]


@pytest.mark.parametrize(
    ("text", "before"),
    [(None, {}), ("", {}), (" \n", {}), ("\ufeff", {}), ('{"runtimes": {}}', {})]
    + [(mark + NVIDIA, json.loads(NVIDIA)) for mark in ("", "\ufeff")],
    ids=["missing", "empty", "blank", "mark-alone", "no-runtimes", "nvidia", "byte-order-mark"],
)
def test_daemon_json_keeps_its_settings_and_comes_back_byte_for_byte(lab, text, before):
    if text is not None:
        write(lab, CONFIG, text)
    was = content(lab)
    assert [local(lab, "enable")["result"] for _ in range(2)] == ["done", "unchanged"]
    runtimes = before.get("runtimes", {}) | OURS
    assert config(lab) == before | {"default-runtime": "twinrail", "runtimes": runtimes}
    assert enabled(lab) == [True, False]
    program(lab, "nvidia-container-runtime", 'printf "%s," nvidia "$@"')
    chained = "nvidia,-a,b,$c,state,x y," if before else "runc state x y\n"
    assert sh(lab, 0, f"{FOLDER}/docker state 'x y'") == chained
    assert [local(lab, "disable")["result"] for _ in range(2)] == ["done", "unchanged"]
    assert content(lab) == was
    assert not sh(lab, 0, f"ls -d {FOLDER}", False)
    assert enabled(lab) == [False, False]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('{\n"mtu": 9000,\n}', "not valid JSON: line 3"),
        ("[]", "no JSON object"),
        ("{\0}\0", "not plain text"),
        ('{"runtimes": []}', "must be an object"),
        ('{"runtimes": {"twinrail": {"path": "/own"}}}', "another runtime"),
        ('{"default-runtime": "kata", "runtimes": {"kata": {"runtimeType": "k"}}}', '"kata"'),
        ("{}" + " " * 70000, "longer than"),
    ],
    ids=["comma", "list", "utf-16", "type", "namesake", "shim", "long"],
)
def test_a_daemon_json_that_cannot_be_used_is_named_and_left(lab, text, why):
    write(lab, CONFIG, text)
    was = content(lab)
    said = local(lab, "enable")
    assert said["result"] == "refused"
    assert CONFIG in said["errors"][0]
    assert why in said["errors"][0]
    assert content(lab) == was
    assert not sh(lab, 0, f"ls -d {FOLDER}", False)


@pytest.mark.parametrize("flag", ["--add-runtime a=b", "--default-runtime=a", "--config-file=/a"])
def test_flags_with_which_docker_would_not_start_or_not_notice_are_refused(lab, flag):
    program(lab, "systemctl", f"echo 'ExecStart={{ argv[]=/usr/bin/dockerd {flag} ; }}'")
    assert "dockerd" in local(lab, "enable")["errors"][0]
    assert not content(lab)


def test_the_owners_link_mode_and_later_edits_stay(lab):
    write(lab, "/etc/docker/own", NVIDIA)
    sh(lab, 0, f"chown lab: /etc/docker/own; chmod 640 /etc/docker/own; ln -s own {CONFIG}")
    local(lab, "enable")
    write(lab, CONFIG, json.dumps(config(lab) | {"debug": True}))
    local(lab, "disable")
    assert config(lab) == json.loads(NVIDIA) | {"debug": True}
    assert sh(lab, 0, f"readlink {CONFIG}; stat -Lc %U:%a {CONFIG}").split() == ["own", "lab:640"]


def test_a_daemon_json_that_is_overwritten_or_spoilt_later(lab):
    local(lab, "enable")
    write(lab, CONFIG, json.dumps(config(lab) | {"default-runtime": "runc"}))
    assert enabled(lab) == [False, False]
    write(lab, CONFIG, NVIDIA)
    assert enabled(lab) == [False, False]
    assert local(lab, "enable")["result"] == "done"
    good = sh(lab, 0, f"cat {CONFIG}")
    write(lab, CONFIG, good + ",")
    (node,) = local(lab, "disable")["nodes"]
    assert not node["enabled"]
    assert "not valid JSON" in node["notes"][0]
    write(lab, CONFIG, good)
    local(lab, "disable")
    assert config(lab) == json.loads(NVIDIA)


def test_older_containers_are_listed_and_those_with_our_name_keep_it(lab):
    gpu = {"NetworkMode": "host", "DeviceRequests": [{"Count": -1}], "Runtime": "runc"}
    containers = {
        "old": gpu,
        "bridged": gpu | {"NetworkMode": "default"},
        "plain": gpu | {"DeviceRequests": None},
        "privileged": gpu | {"DeviceRequests": None, "Privileged": True},
        "by-nvidia": gpu | {"Runtime": "nvidia"},
        "made-meanwhile": {"Runtime": "twinrail"},
    }
    write(lab, CONFIG, '{"data-root": "/var/lib/docker/moved"}')
    for name, host in containers.items():
        folder = f"/var/lib/docker/moved/containers/id-{name}"
        write(lab, f"{folder}/hostconfig.json", json.dumps(host))
        state = {"Name": f"/{name}", "State": {"Running": True}}
        write(lab, f"{folder}/config.v2.json", json.dumps(state))
    (node,) = local(lab, "enable")["nodes"]
    assert (sorted(node["to_remake"]), node["to_restart"]) == (["old", "privileged"], ["by-nvidia"])
    assert "must be made again: " in sh(lab, 0, "twinrail enable --local")

    assert "passes containers on" in local(lab, "disable")["nodes"][0]["notes"][0]
    assert config(lab) == {"data-root": "/var/lib/docker/moved", "runtimes": OURS}
    assert sh(lab, 0, f"{FOLDER}/docker create x") == "runc create x\n"
    local(lab, "enable")
    sh(lab, 0, f"rm -r {folder}")
    local(lab, "disable")
    assert sh(lab, 0, f"cat {CONFIG}") == '{"data-root": "/var/lib/docker/moved"}'


@pytest.mark.parametrize(
    ("text", "chained"),
    [
        ('[nvidia-container-runtime]\n#runtimes = []\nruntimes = ["absent", "crun"]\n', "crun"),
        ("[nvidia-container-runtime]\r\nruntimes=[\r\n 'crun', # or sh\r\n]\r\n", "crun"),
        ('[nvidia-container-runtime]\nmode = "auto"\n[nvidia-ctk]\npath = "x"\n', "runc"),
        ('[nvidia-ctk]\npath = "x"', "runc"),
    ],
    ids=["usual", "by-hand", "no-list", "no-section"],
)
def test_nvidias_runtime_comes_to_end_in_ours(lab, text, chained):
    def runtimes():
        code = "import json, sys, tomllib; print(json.dumps(tomllib.load(sys.stdin.buffer)))"
        parsed = json.loads(sh(lab, 0, f"python3 -c '{code}' <{TOOLKIT}"))
        return parsed.get("nvidia-container-runtime", {}).get("runtimes", ["runc", "crun"])

    write(lab, TOOLKIT, text)
    before, was = runtimes(), content(lab, TOOLKIT)
    assert [local(lab, "enable")["result"] for _ in range(2)] == ["done", "unchanged"]
    first, *rest = runtimes()
    assert rest == before
    assert sh(lab, 0, f"{first} state x") == f"{chained} state x\n"
    local(lab, "disable")
    assert runtimes() == before
    assert "runtimes" not in text or content(lab, TOOLKIT) == was


def test_podman_keeps_its_runtimes_name_and_path(lab):
    drop_in = "/etc/containers/containers.conf.d/zz-twinrail.conf"
    program(lab, "podman", "echo WARN something >&2; echo runtime=crun=/usr/local/sbin/crun=")
    local(lab, "enable")
    assert f'crun = ["{FOLDER}/podman", "/usr/local/sbin/crun"]' in sh(lab, 0, f"cat {drop_in}")
    assert lab.on(0, f"{FOLDER}/podman", "state", "x", user=True).stdout == "crun state x\n"
    local(lab, "disable")
    assert not content(lab, drop_in)


@pytest.mark.parametrize("command", ["enable", "disable"])
@pytest.mark.parametrize("call", ["rename", "unlink"])
def test_docker_works_wherever_a_run_is_cut_off(lab, command, call):
    """Each file changes in one step that outlasts a power cut; see tests/unit/setup."""
    write(lab, CONFIG, '{"mtu": 9000}')
    was = content(lab)
    calls = f"/^{call}"
    for step in itertools.count(1):
        if command == "disable":
            local(lab, "enable")
        cut = ["strace", "-fo/dev/null", f"-einject={calls}:signal=KILL:when={step}"]
        done = lab.on(0, *cut, "twinrail", command, "--local", "--yes", check=False)
        now = config(lab)
        assert now["mtu"] == 9000
        if len(now) > 1:
            assert sh(lab, 0, now["runtimes"]["twinrail"]["path"] + " state") == "runc state\n"
        assert local(lab, "enable")["nodes"][0]["enabled"]
        local(lab, "disable")
        assert content(lab) == was
        if not done.returncode:
            break
    assert step > 1 or (command, call) == ("enable", "unlink")


def test_the_cluster_is_asked_once_and_enabled_whole_or_not_at_all(lab):
    def cluster(*words, **options):
        return report(lab, *words, command="enable", **options)

    asked = setup(lab, command="enable", input="n\n")
    assert asked.stdout.count(CONFIG) == 2
    assert asked.stdout.count("Go ahead?") == 1
    assert cluster("--dry-run")["result"] == "planned"
    assert "not reached" in cluster("--yes", reach=[])["errors"][0]
    write(lab, CONFIG, "{", node=1)
    assert cluster("--yes")["errors"][0].startswith(f"node1: {CONFIG}")
    sh(lab, 1, f"rm {CONFIG}; mount -t tmpfs -o ro none /etc/docker")
    assert "no node was enabled" in cluster("--yes")["errors"][0]
    assert enabled(lab) == [False, False]
    assert not content(lab)

    sh(lab, 1, "umount /etc/docker")
    assert [node["enabled"] for node in cluster("--yes")["nodes"]] == [True, True]
    assert enabled(lab) == [True, True]
    assert report(lab, "--yes", command="disable")["result"] == "done"
    assert enabled(lab) == [False, False]


def test_setup_offers_it_and_undo_takes_it_back(lab):
    assert CONFIG not in setup(lab, "--dry-run", "--no-enable").stdout
    write(lab, CONFIG, "{", node=1)
    assert "not valid JSON" in report(lab, "--dry-run")["notes"][0]
    sh(lab, 1, f"rm {CONFIG}")
    asked = setup(lab, input="y\n")
    assert (asked.stdout.count(CONFIG), asked.stdout.count("Go ahead?")) == (2, 1)
    assert enabled(lab) == [True, True]
    assert report(lab, "--yes", "--undo")["result"] == "done"
    assert enabled(lab) == [False, False]
    assert not content(lab)


def test_without_a_daemon_only_this_node_can_be_meant(lab):
    sh(lab, 0, "labctl daemon stop")
    assert "--local" in report(lab, "--yes", command="enable")["errors"][0]
    assert local(lab, "enable")["result"] == "done"
    sh(lab, 0, "labctl daemon start")
