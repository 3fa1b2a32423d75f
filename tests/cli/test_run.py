# SPDX-License-Identifier: MIT
"""`twinrail run` and `twinrail env`: what they make of commands, with no daemon and no engine.

The command is copied next to stand-ins for the libraries, so that these tests need no CUDA Toolkit.
"""

import json
import os
import random
import re
import resource
import shutil
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import UnixStreamServer

import pytest

BUILD = Path(__file__).resolve().parents[2] / "build"
FRONT, PLUGIN = "/opt/twinrail/twinrail-nccl.so", "/opt/twinrail/twinrail-net.so"
PRELOADS = "/etc/ld.so.preload"
MPI_AGENTS = ["OMPI_MCA_orte_fork_agent", "PRTE_MCA_odls_base_exec_agent"]
KERNEL = {"TWINRAIL_BACKEND": "kernel"}
NASTY = "a b'\"$(touch x)`y`$HOME\\ #{é}: *"


class Install:
    def __init__(self, prefix):
        self.prefix, self.lib, self.program = prefix, prefix / "lib", prefix / "bin/twinrail"
        self.lib.mkdir(parents=True)
        self.program.parent.mkdir()
        shutil.copy(BUILD / "bin/twinrail", self.program)
        self.front, self.plugin = self.lib / "twinrail-nccl.so", self.lib / "twinrail-net.so"
        for library in (self.front, self.plugin):
            shutil.copy(BUILD / "lib/twinrail-net.so", library)
        self.preloads = shutil.copy(BUILD / "lib/ld.so.preload", self.lib)
        self.env = {
            "PATH": f"{self.program.parent}:{os.environ['PATH']}",
            "HOME": str(prefix),
            "TWINRAIL_BACKEND": "local",
            "TWINRAIL_TUNING": str(prefix / "tuning"),
            "TWINRAIL_SOCKET": str(prefix / "sockets/s"),
        }

    def __call__(self, *argv, env=(), **options):
        options = {"stdin": subprocess.DEVNULL, "errors": "surrogateescape", **options}
        env = {**self.env, **dict(env)}
        return subprocess.run(
            [self.program, *argv],
            env=env,
            cwd=self.prefix,
            capture_output=True,
            timeout=60,
            check=False,
            **options,
        )

    def dry(self, *argv, **options):
        done = self("run", "--dry-run", "--json", "--", *argv, **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["argv"], done.stderr

    def script(self, name, text):
        path = self.program.parent / name
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)

    def with_socket(self):
        (self.prefix / "sockets").mkdir()
        with socket.socket(socket.AF_UNIX) as dead:
            dead.bind(self.env["TWINRAIL_SOCKET"])
        return self


@pytest.fixture
def twinrail(tmp_path_factory):
    return Install(tmp_path_factory.mktemp("t"))


def values(argv, option):
    return [argv[at + 1] for at, word in enumerate(argv) if word == option]


def variables(words):
    return dict(word.split("=", 1) for word in words if word)


def container_env(argv):
    return variables(values(argv, "--env"))


def read_yaml(text):
    script = "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)"
    return json.loads(
        subprocess.check_output(["/usr/bin/python3", "-c", script], input=text.encode())
    )


def assert_fails(done, status, *parts):
    assert (done.returncode, done.stdout) == (status, "")
    for part in parts:
        assert done.stderr.count(part) == 1, done.stderr


# Programs


def test_a_program_gets_the_preload_and_keeps_its_own_nccl_settings(twinrail):
    recipe = {
        "NCCL_NET": "IB",
        "NCCL_NET_PLUGIN": "none",
        "NCCL_IB_HCA": "mlx5",
        "GGML_RDMA_DEV": "mlx5",
        "LD_PRELOAD": "libm.so.6 libdl.so.2",
        "NCCL_SOCKET_IFNAME": "^docker",
    }
    done = twinrail("run", "--", "env", "-0", env=recipe)
    got = variables(done.stdout.split("\0"))
    assert all(got.pop(name) == f"{twinrail.program} run --" for name in MPI_AGENTS)
    assert got == {
        **twinrail.env,
        **recipe,
        "LD_PRELOAD": f"{twinrail.front}:libm.so.6:libdl.so.2",
        "GLOO_SOCKET_IFNAME": "lo",
        "TP_SOCKET_IFNAME": "lo",
        "VLLM_HOST_IP": "127.0.0.1",
        "SGLANG_HOST_IP": "127.0.0.1",
    }
    assert done.stderr == ""


def test_one_line_names_what_this_node_lacks(twinrail):
    recipe = {
        "GLOO_SOCKET_IFNAME": "\x1bgone0",
        "OMPI_MCA_btl_tcp_if_include": "gone0",
        "VLLM_HOST_IP": "192.0.2.77",
    }
    done = twinrail("run", "printenv", *recipe, env=recipe)
    assert done.stdout.split() == ["lo", "lo", "127.0.0.1"]
    assert done.stderr.count("\n") == 1
    assert done.stderr.endswith(
        ": GLOO_SOCKET_IFNAME=\\x1bgone0 with lo, OMPI_MCA_btl_tcp_if_include=gone0 with lo,"
        " VLLM_HOST_IP=192.0.2.77 with 127.0.0.1\n"
    )


@pytest.mark.parametrize(
    ("words", "result"),
    [
        ("job", "job"),
        ("sudo job", "sudo env TWINRAIL_DISABLE=1 job"),
        ("docker run -t i", "docker run --env TWINRAIL_DISABLE=1 -t i"),
    ],
)
def test_a_disabled_job_gets_nothing_else(twinrail, words, result):
    assert twinrail.dry(*words.split(), env={"TWINRAIL_DISABLE": "1"}) == (result.split(), "")


def test_running_twice_over_changes_nothing(twinrail):
    once = twinrail("run", "env")
    twice = twinrail("run", "twinrail", "run", "env")
    assert (twice.stdout, twice.stderr) == (once.stdout, "")


def test_the_program_takes_over_the_process(twinrail):
    assert twinrail("run", "sh", "-c", "exit 42").returncode == 42
    assert twinrail("run", "sh", "-c", "kill -9 $$").returncode == -9
    assert twinrail("run", "cat", "-n", input="kept", stdin=None).stdout.split() == ["1", "kept"]
    assert_fails(twinrail("run", "--", "no-such"), 127, "cannot run no-such")
    assert_fails(twinrail("run", "--", "/"), 126, "cannot run /")


def test_the_memlock_limit_rises_to_the_hard_one(twinrail):
    def lower():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 32768))

    assert twinrail("run", "sh", "-c", "ulimit -l", preexec_fn=lower).stdout == "32\n"


def test_a_program_behind_sudo_gets_them_past_it(twinrail):
    words = ["sudo", "-u", "docker", "-EH", "TP_SOCKET_IFNAME=gone0", "A=1"]
    argv, said = twinrail.dry(*words, "job", "-x", env={"LD_PRELOAD": "libm.so.6"})
    assert argv[: len(words) + 1] == [*words, "env"]
    assert argv[-2:] == ["job", "-x"]
    given = variables(argv[len(words) + 1 : -2])
    assert (given["LD_PRELOAD"], given["TWINRAIL_BACKEND"]) == (str(twinrail.front), "local")
    assert said.endswith(": TP_SOCKET_IFNAME=gone0 with lo\n")


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_dry_run_reads_back_word_for_word(twinrail, shell):
    twinrail.script("a=b", r'printf "%s\0" "$TP_SOCKET_IFNAME" "$@"')
    chance = random.Random(3)
    letters = [*NASTY, *"\n\r\t\x1b\x7f=~!;&|%\u202e\udcff"]
    words = [
        "",
        NASTY,
        *("".join(chance.choices(letters, k=chance.randrange(6))) for _ in range(40)),
    ]
    env = twinrail.env
    line = twinrail("run", "-n", "a=b", *words, env=env).stdout
    assert not re.search("[\r\t\x1b\x7f\u202e\udcff]", line)
    out = subprocess.check_output([shell, "-c", line], env=env, cwd=twinrail.prefix)
    assert os.fsdecode(out).split("\0")[:-1] == ["lo", *words]


@pytest.mark.parametrize(
    ("front", "env", "net", "warning"),
    [
        (False, {}, "twinrail", "twinrail-nccl.so is not installed"),
        (False, KERNEL, "IB", "twinraild is not running"),
        (True, KERNEL, "IB", "twinraild is not running"),
    ],
)
def test_a_shortfall_is_one_line_or_fatal(twinrail, front, env, net, warning):
    if not front:
        twinrail.front.unlink()
    done = twinrail("run", "sh", "-c", "echo ${NCCL_NET-IB}", env=env)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (0, f"{net}\n", 1)
    assert warning in done.stderr
    assert_fails(twinrail("run", "echo", env={**env, "TWINRAIL_STRICT": "1"}), 1, warning)


@pytest.mark.parametrize("name", ["BACKEND", "DISABLE", "LOG", "NCCL", "SOCKET", "STRICT"])
def test_an_empty_variable_is_named(twinrail, name):
    name = f"TWINRAIL_{name}"
    assert_fails(twinrail("run", "echo", env={name: ""}), 1, f"{name} is empty")
    assert_fails(twinrail("env", env={name: ""}), 1, f"{name} is empty")
    assert_fails(
        twinrail("run", "-n", "docker", "run", "-e", f"{name}=", "i"), 1, f"{name} is empty"
    )


def test_every_variable_that_a_job_reads_reaches_its_container(twinrail):
    folders = ("lib", "collective", "control", "nccl")
    files = [file for name in folders for file in BUILD.parent.glob(f"userspace/{name}/**/*.[ch]")]
    names = {name for file in files for name in re.findall(r'"(TWINRAIL_\w+)"', file.read_text())}
    # These name files, which a container gets by a mount; and a disabled job gets nothing.
    names -= {"TWINRAIL_TUNING", "TWINRAIL_SOCKET", "TWINRAIL_DISABLE"}
    env = dict.fromkeys(names, "0")
    env |= {"TWINRAIL_BACKEND": "local", "TWINRAIL_LOCAL_CABLING": "ring"}
    argv, _ = twinrail.dry("docker", "run", "image", env=env)
    assert "TWINRAIL_PREFETCH" in names and container_env(argv).items() >= env.items()


def test_a_broken_install_is_named(twinrail, tmp_path):
    assert_fails(twinrail("env", env={"TWINRAIL_BACKEND": "verb"}), 1, 'not "verb"')
    assert_fails(twinrail("env", env={"TWINRAIL_STRICT": "yes"}), 1, "must be 0 or 1")
    twinrail.plugin.unlink()
    assert_fails(twinrail("run", "echo"), 1, f"cannot read {twinrail.plugin}")
    assert_fails(Install(tmp_path / "a b")("run", "echo"), 1, "a path with a space")
    assert_fails(Install(tmp_path / "a:b")("run", "-n", "docker", "run", "i"), 1, "no colon")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("run", "needs a command"),
        ("run --fast x", "unknown option --fast"),
        ("run -n sudo -u root", "sudo is given no command"),
        ("run -n docker run -e", "-e needs a value"),
        ("run -n docker run -iZ image", "-Z in -iZ"),
        ("run -n docker run --novel image", "write --novel=VALUE"),
        ("env --format yaml", "not 'yaml'"),
        ("env --format shell --json", "exclude each other"),
        ("env --service a", "goes with --format compose"),
        ("env --format compose --service a:", "not 'a:'"),
        ("env now", "unexpected argument"),
    ],
)
def test_bad_usage_is_named(twinrail, words, complaint):
    assert_fails(twinrail(*words.split()), 2, complaint)


@pytest.mark.parametrize("name", MPI_AGENTS)
def test_open_mpis_agent_gives_a_bare_rank_everything(twinrail, name):
    bare = "env -i TWINRAIL_BACKEND=local OMPI_COMM_WORLD_RANK=1"
    twinrail.script("mpirun", f'exec {bare} ${name} "$@"')
    shutil.copy(shutil.which("printenv"), twinrail.prefix / "rank")
    done = twinrail("run", "mpirun", "rank", "LD_PRELOAD", "VLLM_HOST_IP")
    assert done.stdout.split() == [str(twinrail.front), "127.0.0.1"]
    done = twinrail("run", "mpirun", "./rank", "OWN", env={name: "env OWN=agent"})
    assert done.stdout == "agent\n"


@pytest.mark.parametrize(
    ("words", "text", "warned"),
    [
        ("nice docker run i", "", True),
        ("sudo docker compose up", "", True),
        ("docker-compose up -d", "", True),
        ("sparkrun run recipe", "", True),
        ("job", 'ssh peer "sudo /usr/bin/podman run i"', True),
        ("sh bin/job", "ENGINE=docker\r\n$ENGINE \\\n create i", True),
        ("bin/job", 'exec python3 "$(dirname "$0")/inner.py"', True),
        ("job", "# docker run i\nexec job run", False),
        ("job", "twinrail run -- docker run i", False),
        ("job /dev/stdin", "docker ps", False),
        ("docker exec job make run", "", False),
    ],
)
def test_a_container_out_of_reach_is_pointed_out(twinrail, words, text, warned):
    twinrail.script("job", text)
    (twinrail.program.parent / "inner.py").write_text('call(["docker", "run", image])')
    assert twinrail.dry(*words.split())[1].count("will not be on Twinrail") == warned


# Containers

TAIL = ["image", "-e", "NCCL_NET=IB", "--ulimit", "memlock=1", "docker", "run", NASTY]


@pytest.mark.parametrize(
    ("head", "options"),
    [
        ("docker run", ""),
        ("/usr/bin/podman create", "--rootfs --passwd --systemd always --tz=local"),
        ("docker --context run -D container run", "--name run -dit -p80:80 -w=/ -h -e"),
        ("sudo -u root -E -- docker -Hunix:///x run", "--gpus all --rm=false -t=false --"),
        ("sudo A=1 podman --root /r container run", "--novel --rm --novel=1 -v /a:/b -e A"),
    ],
)
def test_only_options_are_added(twinrail, head, options):
    head, rest = head.split(), [*options.split(), *TAIL]
    argv, said = twinrail.dry(*head, *rest)
    assert (argv[: len(head)], argv[-len(rest) :], said) == (head, rest, "")
    added = argv[len(head) : -len(rest)]
    assert set(added[::2]) == {"--volume", "--ulimit", "--env"}
    assert values(added, "--volume") == [
        f"{twinrail.plugin}:{PLUGIN}:ro",
        f"{twinrail.front}:{FRONT}:ro",
        f"{twinrail.preloads}:{PRELOADS}:ro",
    ]
    assert Path(twinrail.preloads).read_text() == f"{FRONT}\n"
    assert not {"NCCL_NET", "NCCL_NET_PLUGIN", "LD_PRELOAD"} & container_env(added).keys()


def test_tuning_reaches_a_container_as_a_mount(twinrail):
    def mounted(**env):
        argv, _ = twinrail.dry("docker", "run", "i", env=env)
        return [volume for volume in values(argv, "--volume") if "/var/cache" in volume]

    assert mounted() == []
    folder = twinrail.prefix / ".cache/twinrail"
    folder.mkdir(parents=True)
    (folder / "tuning-local").write_text("the job names the damage")
    assert mounted(TWINRAIL_TUNING="") == [f"{folder}:/var/cache/twinrail:ro"]
    assert mounted(TWINRAIL_TUNING=".cache/twinrail/tuning-local") == [
        f"{folder}/tuning-local:/var/cache/twinrail/tuning-local:ro"
    ]


@pytest.mark.parametrize("words", ["docker exec -it job sh", "podman run --help", "docker"])
def test_what_starts_no_container_is_left_alone(twinrail, words):
    assert twinrail.dry(*words.split()) == (words.split(), "")


@pytest.mark.parametrize(
    ("option", "left"),
    [
        ("-e TP_SOCKET_IFNAME=gone0", ""),
        ("-eTP_SOCKET_IFNAME=gone0", ""),
        ("-e=TP_SOCKET_IFNAME=gone0", ""),
        ("--env=TP_SOCKET_IFNAME=gone0", ""),
        ("--env TP_SOCKET_IFNAME", ""),
        ("-ite TP_SOCKET_IFNAME=gone0", "-it"),
        ("-e TP_SOCKET_IFNAME=gone0 -e NCCL_IB_HCA=x --ulimit memlock=5", "-e NCCL_IB_HCA=x"),
    ],
)
def test_what_is_replaced_is_removed_however_it_is_spelled(twinrail, option, left):
    env = {"TP_SOCKET_IFNAME": "gone0"}
    argv, said = twinrail.dry("docker", "run", *option.split(), "i", env=env)
    assert argv == twinrail.dry("docker", "run", *left.split(), "i")[0]
    assert argv[-len(left.split()) - 1 :] == [*left.split(), "i"]
    assert said.endswith(": TP_SOCKET_IFNAME=gone0 with lo\n")


def test_a_rewritten_command_is_not_rewritten_again(twinrail):
    twinrail.with_socket()
    once, _ = twinrail.dry("docker", "run", "--net=host", "i", env=KERNEL)
    assert sorted(twinrail.dry(*once, env=KERNEL)[0]) == sorted(once)
    mount = "type=bind,src=/x,target=/run/twinrail"
    argv, _ = twinrail.dry("docker", "run", "--mount", mount, "i", env=KERNEL)
    assert len(values(argv, "--volume")) == 3


def test_the_socket_and_its_group_reach_the_container(twinrail):
    twinrail.with_socket()
    group = os.getgid() or 4242
    os.chown(twinrail.env["TWINRAIL_SOCKET"], -1, group)
    argv, said = twinrail.dry("docker", "run", "i", env=KERNEL)
    assert f"{twinrail.prefix}/sockets:/run/twinrail:ro" in values(argv, "--volume")
    assert str(group) in values(argv, "--group-add")
    assert values(argv, "--ulimit") == ["memlock=-1:-1"]
    assert container_env(argv)["TWINRAIL_SOCKET"] == "/run/twinrail/s"
    assert "needs --network host" in said
    assert "NCCL_SOCKET_IFNAME" not in container_env(argv)


def test_rootless_podman_keeps_its_groups_and_its_limit(twinrail):
    twinrail.with_socket()
    enter = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
    if subprocess.run([*enter, "true"], check=False).returncode:
        pytest.skip("cannot make a user namespace")
    command = [
        "prlimit",
        "--memlock=4096:8192",
        *enter,
        "twinrail",
        "run",
        "-n",
        "podman",
        "run",
        "i",
    ]
    argv = twinrail("run", *command, env=KERNEL).stdout.split()
    assert values(argv, "--group-add") == ["keep-groups"]
    assert values(argv, "--ulimit") == ["memlock=8192:8192"]


RECIPE = (
    "# c\n\n  NCCL_NET=IB\nLD_PRELOAD=/a.so\nGLOO_SOCKET_IFNAME\nVLLM_HOST_IP=1\n"
    "TWINRAIL_NCCL= 'é=#\n"
)


@pytest.mark.parametrize("text", [RECIPE, RECIPE.strip(), "\ufeff" + RECIPE.replace("\n", "\r\n")])
def test_an_env_file_is_read_as_the_engine_reads_it(twinrail, text):
    (twinrail.prefix / "f").write_bytes(text.encode())
    options = ["-e", "VLLM_HOST_IP=2", "--env-file", "f"]
    argv, said = twinrail.dry("docker", "run", *options, "i", env={"GLOO_SOCKET_IFNAME": "x"})
    env = container_env(argv)
    assert (env["VLLM_HOST_IP"], env["TWINRAIL_NCCL"]) == ("2", " 'é=#")
    assert argv[-3:] == ["--env-file", "f", "i"]
    assert said.endswith(": GLOO_SOCKET_IFNAME=x with lo\n")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (RECIPE.encode("utf-16"), "line 1 of f: it holds a NUL"),
        (RECIPE.replace("\n", "\r").encode(), "line 1 of f: it holds a carriage return"),
        (b"A=1\nexport NCCL_NET=IB\n", "line 2 of f: write NAME=VALUE"),
        (b"A = 1\n", "line 1 of f: write NAME=VALUE"),
        pytest.param(b"#" * (8 << 20) + b"\n", "f is too large", id="large"),
        (None, "cannot read f: No such file"),
    ],
)
def test_a_bad_env_file_is_named(twinrail, content, complaint):
    if content:
        (twinrail.prefix / "f").write_bytes(content)
    assert_fails(twinrail("run", "-n", "docker", "run", "--env-file=f", "i"), 1, complaint)


def test_an_env_file_in_a_pipe_is_left_for_the_engine(twinrail):
    twinrail.script("docker", "cat")
    done = twinrail(
        "run", "docker", "run", "--env-file", "/dev/stdin", "i", input="A=1", stdin=None
    )
    assert done.stdout == "A=1"
    assert "/dev/stdin is not a regular file" in done.stderr


@pytest.mark.parametrize("own", [None, "/own.so /other.so"])
def test_an_images_own_preloads_follow_the_front(twinrail, own):
    copy = f'printf "{own}" >"$6"' if own else "echo absent >&2; exit 1"
    twinrail.script(
        "docker", f'echo "$@" >>calls; case $3 in cp) {copy};; *) printf "%s\\n" "$@";; esac'
    )
    options = ["--name", "job", "-it", "--platform", "arm64", "--privileged", "-v", "/a:/a"]
    words = ["docker", "-c", "far", "run", *options, "i", "x"]
    twinrail("run", "--dry-run", *words)
    assert not (twinrail.prefix / "calls").exists()
    done = twinrail("run", *words)
    assert (done.stdout[:11], done.stderr) == ("-c\nfar\nrun\n", "")
    source = values(done.stdout.splitlines(), "--volume")[2].removesuffix(f":{PRELOADS}:ro")
    assert Path(source).read_text() == f"{FRONT}\n{own or ''}"
    assert len(list(twinrail.prefix.glob(".local/state/twinrail/*"))) == bool(own)
    assert re.match(
        r"-c far create --network none --name (\S+) --platform arm64 i none\n"
        rf"-c far cp -L \1:{PRELOADS} \S+\n-c far rm -v \1\n-c far run ",
        (twinrail.prefix / "calls").read_text(),
    )


def test_a_list_of_preloads_that_the_command_mounts_is_pointed_out(twinrail):
    argv, said = twinrail.dry("docker", "run", "-v", f"/mine:{PRELOADS}", "i")
    assert " ".join(argv).count(PRELOADS) == 1
    assert f"must name {FRONT}" in said


@pytest.fixture
def docker(twinrail):
    """Docker's own client, if it is here, with a socket that notes what it asks and refuses."""
    if not shutil.which("docker"):
        pytest.skip("the docker client is not installed")
    bodies = []

    class Engine(BaseHTTPRequestHandler):
        def do_POST(self):
            if length := int(self.headers.get("Content-Length", 0)):
                bodies.append(json.loads(self.rfile.read(length)))
            self.send_response_only(500 if length else 200)
            self.end_headers()

        do_HEAD = do_GET = do_POST

    path = twinrail.prefix / "e"
    twinrail.env |= {"DOCKER_HOST": f"unix://{path}", "DOCKER_CONFIG": str(twinrail.prefix)}
    with UnixStreamServer(str(path), Engine) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield bodies
        server.shutdown()


def test_dockers_client_reads_the_result_as_we_mean_it(twinrail, docker):
    twinrail.with_socket()
    (twinrail.prefix / "f").write_text(RECIPE)
    options = ["--network", "host", "--env-file", "f", "-ie", "NCCL_NET_PLUGIN=none", "-u", "7"]
    twinrail("run", "docker", "run", *options, "--ulimit", "memlock=1", *TAIL, env=KERNEL)
    body = docker[-1]
    assert [body["Image"], *body["Cmd"]] == TAIL
    assert (body["OpenStdin"], body["User"]) == (True, "7")
    env = variables(word for word in body["Env"] if "=" in word)
    assert (env["NCCL_NET"], env["NCCL_NET_PLUGIN"], env["LD_PRELOAD"]) == ("IB", "none", "/a.so")
    assert f"{twinrail.preloads}:{PRELOADS}:ro" in body["HostConfig"]["Binds"]
    assert body["HostConfig"]["Ulimits"] == [{"Name": "memlock", "Soft": -1, "Hard": -1}]
    assert f"{twinrail.prefix}/sockets:/run/twinrail:ro" in body["HostConfig"]["Binds"]


def test_we_know_the_options_of_dockers_client(twinrail, docker):
    text = subprocess.check_output(["docker", "run", "--help"], env=twinrail.env, text=True)
    options = re.findall(r"^ {2,6}(?:(-\w), )?(--[\w-]+)( \S+)?  ", text, re.MULTILINE)
    assert len(options) > 80
    for letter, name, value in options:
        for word in filter(None, [letter, name]):
            done = twinrail("run", "-n", "docker", "run", word, "/dev/null")
            has_image = PRELOADS in done.stdout
            assert has_image == (not value) or "cannot tell" in done.stderr, word


# twinrail env


def test_the_shell_gets_what_a_program_gets(twinrail):
    env = {"TWINRAIL_NCCL": NASTY + "\n\x1b"}
    done = twinrail("env", env=env)
    shell = ["sh", "-c", 'eval "$0"; env -0', done.stdout]
    out = subprocess.check_output(shell, env=twinrail.env | env, cwd=twinrail.prefix, text=True)
    got = variables(out.split("\0"))
    wanted = variables(twinrail("run", "env", "-0", env=env).stdout.split("\0"))
    assert wanted.items() <= got.items()

    listed = json.loads(twinrail("env", "--json", env=env).stdout)
    assert listed["variables"].items() < wanted.items()
    assert listed["variables"]["TWINRAIL_NCCL"] == env["TWINRAIL_NCCL"]


def test_the_files_for_containers_hold_what_run_gives(tmp_path_factory):

    twinrail = Install(tmp_path_factory.mktemp("t") / "a $b'").with_socket()
    os.chown(twinrail.env["TWINRAIL_SOCKET"], -1, os.getgid() or 4242)
    env = {**KERNEL, "TWINRAIL_NCCL": NASTY, "LD_PRELOAD": "libm.so.6"}
    argv, _ = twinrail.dry("docker", "run", "--net", "host", "i", env=env)
    words, volumes, groups = (values(argv, f"--{name}") for name in ("env", "volume", "group-add"))

    comment, *lines = twinrail("env", "--format", "env-file", env=env).stdout.splitlines()
    assert lines == words
    script = 'printf "%s\n" ' + comment.partition(": ")[2]
    options = subprocess.check_output(["sh", "-c", script], text=True).splitlines()
    assert (values(options, "--volume"), values(options, "--device")) == (
        volumes,
        ["/dev/twinrail"],
    )

    text = twinrail("env", "--format", "compose", "--service", "no", env=env).stdout
    assert "$" not in text.replace("$$", "")
    assert read_yaml(text.replace("$$", "$"))["services"]["no"] == {
        "network_mode": "host",
        "ulimits": {"memlock": -1},
        "devices": ["/dev/twinrail"],
        "group_add": groups,
        "volumes": volumes,
        "environment": words,
    }

    spec = json.loads(twinrail("env", "--format", "cdi", env=env).stdout)
    edits = {
        "env": words,
        "deviceNodes": [{"path": "/dev/twinrail", "permissions": "rw"}],
        "mounts": [
            {"hostPath": source, "containerPath": target, "options": ["bind", "ro"]}
            for source, target, _ in (volume.split(":") for volume in volumes)
        ],
        "additionalGids": [int(group) for group in groups],
    }
    devices = [{"name": "all", "containerEdits": edits}]
    assert spec == {"cdiVersion": "0.7.0", "kind": "twinrail/channel", "devices": devices}


@pytest.mark.parametrize("form", ["env-file", "compose", "cdi"])
@pytest.mark.parametrize("value", ["a\nNCCL_NET=IB", "\udcff"], ids=["newline", "not-utf8"])
def test_what_a_file_cannot_hold_is_refused(twinrail, form, value):
    done = twinrail("env", "--format", form, env={"TWINRAIL_NCCL": value})
    assert_fails(done, 1, "cannot hold")
