# SPDX-License-Identifier: MIT
"""The packages: as files, installed in a chroot, and installed on nodes with systemd and udev."""

import contextlib
import json
import re
import shutil
import time

import pytest
from twrlab import apt, catalog, cluster, packages
from twrlab.host import CHECKOUT, LAB, LabError, UnavailableError, native_arch, run, this_host
from twrlab.options import Options
from twrlab.session import open_lab
from twrlab.system_chroot import Chroot

long = pytest.mark.long
EXAMPLE = "/usr/share/doc/libtwinrail-dev/examples/allreduce.c"
FLAGS = "$(pkg-config --cflags --libs twinrail)"
PORTS = "Port = rocep1s0f0, roceP2p1s0f0\r\nport = ROCEP1S0F1, roceP2p1s0f1\r\n"


def new_chroot(folder, suite=None):
    try:
        return Chroot(folder, suite)
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def debs():
    return packages.build(native_arch())


def install_dkms(debs, folder, suite=None):
    chroot = new_chroot(folder, suite)
    chroot.give(*debs.values(), *(LAB / "packages").iterdir())
    chroot.run("dpkg -i /mnt/twinrail-dkms_*.deb")
    return chroot


@pytest.fixture(scope="module")
def with_dkms(debs, tmp_path_factory):
    return install_dkms(debs, tmp_path_factory.mktemp("dkms"))


@pytest.fixture(scope="module")
def debian_13(debs, tmp_path_factory):
    """Its systemd, netplan and NetworkManager are closer to a Spark's than Debian 12's are."""
    return install_dkms(debs, tmp_path_factory.mktemp("trixie"), "trixie")


@pytest.fixture
def chroot(with_dkms, tmp_path):
    return with_dkms.fork(tmp_path)


# The files


def test_lintian_finds_nothing(debs):
    run("lintian", "--allow-root", "--fail-on", "error,warning", *debs.values())


@long
def test_a_pc_builds_whole_packages_for_arm64(tmp_path):
    if (this_host().distribution, native_arch()) != ("debian", "amd64"):
        pytest.skip("only a Debian PC builds for another architecture")
    trees = {}
    for arch in ("amd64", "arm64"):
        debs = packages.build(arch)
        for deb in debs.values():
            run("dpkg-deb", "--extract", deb, tmp_path / arch)
        files = [file for file in (tmp_path / arch).rglob("*") if file.is_file()]
        trees[arch] = {file.name for file in files}
    assert trees["arm64"] == trees["amd64"]
    programs = [file for file in files if file.read_bytes().startswith(b"\x7fELF")]
    assert programs
    assert all("AArch64" in run("readelf", "-h", program) for program in programs)
    assert "libsodium23" in run("dpkg-deb", "--field", debs["twinrail"], "Depends")
    run("lintian", "--allow-root", "--fail-on", "error,warning", *debs.values())


# DKMS


def built_for(chroot):
    found = chroot.run("find /usr/lib/modules -name 'twinrail.ko*' -printf '%P\\n'")
    return {line.partition("/")[0] for line in found.split()}


@pytest.mark.parametrize(
    ("release", "edit", "reason"),
    [
        ("5.15.0-1-old", "", "older than 6.1"),
        ("6.17.0-1-plain", "sed -i /CONFIG_INFINIBAND/d include/config/auto.conf", "no RDMA"),
        ("9.0.0-1-new", "echo '#error' >>include/generated/autoconf.h", "it did not build"),
    ],
)
def test_an_unsupported_kernel_installs_without_the_module(chroot, release, edit, reason):
    said = chroot.run(f'/mnt/fake-kernel {chroot.release} {release} "{edit}"')
    assert re.search(rf"no module for kernel {release}: .*{reason}.* verbs backend", said)
    assert chroot.run("dpkg --audit") == ""
    assert built_for(chroot) == {chroot.release}


@pytest.mark.parametrize(
    "command",
    [
        "dpkg -i /mnt/twinrail-dkms_*.deb",
        "dpkg-reconfigure twinrail-dkms",
        "/mnt/fake-kernel {release} 6.17.0-1-next",
    ],
    ids=["install", "reconfigure", "new-kernel"],
)
def test_the_owner_sees_the_question_about_secure_boot(chroot, command):
    # DKMS asks before it compiles, so it need not compile.
    chroot.run("/mnt/fake-secure-boot; echo 'MAKE[0]=false' >/etc/dkms/twinrail.conf")
    command = command.format(release=chroot.release)
    assert "Enrol the new key?" in chroot.run(f"DEBIAN_FRONTEND=teletype {command} <<<yes")
    assert chroot.run("cat /root/enrol") == "true\n"


@long
def test_a_new_kernel_gets_the_module(chroot):
    said = chroot.run(f"/mnt/fake-kernel {chroot.release} 6.17.0-1-next")
    assert said.count("building the module") == 1
    assert built_for(chroot) == {chroot.release, "6.17.0-1-next"}
    assert chroot.run("modinfo -k 6.17.0-1-next -F vermagic twinrail").startswith("6.17.0-1-next ")


@long
def test_dkms_autoinstall_works_by_hand(chroot):
    version = chroot.run("ls /var/lib/dkms/twinrail | head -n 1").strip()
    chroot.run(f"dkms unbuild twinrail/{version} -k {chroot.release}")
    assert not built_for(chroot)
    chroot.run(f"dkms autoinstall -k {chroot.release}")
    assert built_for(chroot) == {chroot.release}


def trigger(chroot):
    """What dpkg does when a package such as DOCA-OFED's has changed /usr/src."""
    return chroot.run("dpkg-trigger --by-package=dkms /usr/src; dpkg --triggers-only --pending")


def stack_of(chroot):
    """The mark of DOCA-OFED's headers, and whether each RDMA symbol has its checksum."""
    module = f"$(modinfo -k {chroot.release} -n twinrail)"
    symbols = chroot.run(f"modprobe --dump-modversions {module}")
    sums = re.findall(r"^(\S+)\s+_*(?:ib|rdma)_", symbols, re.MULTILINE)
    return chroot.run(f"modinfo -F ofed {module}")[:3], {text == "0x0fed0fed" for text in sums}


@long
def test_the_module_follows_doca_ofed_in_and_out(chroot):
    assert stack_of(chroot) == ("", {False})
    chroot.run(f"/mnt/fake-ofed {chroot.release}")
    assert "against /usr/src/ofa_kernel-dkms/" in trigger(chroot)
    assert stack_of(chroot) == ("yes", {True})
    # Headers that were left behind do not count: the kernel is back on its own ib_core.
    chroot.run(f"rm /lib/modules/{chroot.release}/updates/dkms/ib_core.ko*")
    trigger(chroot)
    assert stack_of(chroot) == ("", {False})


def test_doca_ofed_of_another_kernel_is_not_used(chroot):
    chroot.run(
        f"/mnt/fake-ofed {chroot.release}; mkdir /usr/src/ofa_kernel;"
        "mv /usr/src/ofa_kernel-dkms/*/* /usr/src/ofa_kernel/default"
    )
    assert "whose headers and Module.symvers are not in" in trigger(chroot)
    assert not built_for(chroot)


@long
def test_the_kernels_own_stack_never_fills_a_gap_in_doca_ofed(chroot):
    chroot.run(
        f"/mnt/fake-ofed {chroot.release}; cd /usr/src/ofa_kernel-dkms/*/*;"
        "sed -i /ib_register_client/d Module.symvers; rm include/rdma/restrack.h"
    )
    assert "it did not build" in trigger(chroot)
    log = chroot.run("cat /var/lib/dkms/twinrail/*/build/make.log")
    assert re.search(r"must not stand in:\n\S*/rdma/restrack.h\nib_register_client\n$", log)
    assert not built_for(chroot)


# Installing and removing


def leftovers(chroot):
    """DKMS's signing key is its own, and serves other modules."""
    others = r"/var/log/|/var/lib/dkms/mok\.|/var/cache/|/var/lib/(dpkg|apt)/(?!.*twinrail)|.*-$"
    return [path for path in chroot.added() if not re.match(others, path)]


def sum_with_the_example(chroot):
    return chroot.run(
        f"cd /tmp; cc {EXAMPLE} {FLAGS}; export TWINRAIL_BACKEND=local;"
        "./a.out job 0 2 & ./a.out job 1 2; wait $!"
    )


@long
def test_the_packages_install_on_debian_13(debian_13, tmp_path):
    chroot = debian_13.fork(tmp_path)
    assert chroot.run("cat /etc/debian_version").startswith("13.")
    assert built_for(chroot) == {chroot.release}
    chroot.run("dpkg -i /mnt/*twinrail[_0]*.deb /mnt/*-dev_*.deb; twinraild --check")
    assert chroot.run("systemd-analyze verify --man=no twinraild.service") == ""
    assert sum_with_the_example(chroot) == "the sum is 3\n" * 2
    chroot.run(f"dpkg --purge {' '.join(packages.NAMES)}")
    assert leftovers(chroot) == []


def test_purging_leaves_nothing(chroot):
    chroot.run(
        "dpkg -i /mnt/*twinrail[_0]*.deb /mnt/*-dev_*.deb; getent group twinrail;"
        "mkdir /var/lib/twinrail; touch /var/lib/twinrail/{cluster,setup};"
        "touch /etc/netplan/zz-twinrail.yaml; twinrail enable --local --yes;"
        "touch /etc/NetworkManager/system-connections/twinrail-enp1s0f0np0.nmconnection"
    )
    chroot.run(f"dpkg --remove {' '.join(packages.NAMES)}")
    assert {"/var/lib/twinrail/cluster", "/etc/netplan/zz-twinrail.yaml"} < set(chroot.added())
    chroot.run(f"/etc/kernel/postinst.d/dkms-twinrail {chroot.release}")
    chroot.run("dpkg --purge twinrail twinrail-dkms; rmdir /etc/docker")
    assert leftovers(chroot) == []
    mentions = "grep -rl twinrail /etc/{group,gshadow,ld.so.cache} /lib/modules/*/modules.* || true"
    assert chroot.run(mentions) == ""


def test_purging_leaves_a_pass_through_while_a_container_has_our_runtime(chroot):
    container = "/var/lib/docker/containers/id"
    chroot.run(
        "dpkg -i /mnt/twinrail_*.deb; twinrail enable --local --yes;"
        "ln -s /bin/echo /usr/sbin/runc;"
        f"""mkdir -p {container}; echo '{{"Runtime": "twinrail"}}' >{container}/hostconfig.json;"""
        "dpkg --purge twinrail"
    )
    script = "/var/lib/twinrail-runtime/docker"
    left = json.loads(chroot.run("cat /etc/docker/daemon.json"))
    assert left == {"runtimes": {"twinrail": {"path": script}}}
    assert chroot.run(f"{script} create id") == "create id\n"


@long
def test_make_install_does_it_all_from_a_clone(tmp_path):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    chroot, host = new_chroot(tmp_path), this_host()
    run("git", "clone", "--quiet", CHECKOUT.as_uri(), chroot.share / "a clone")
    sources = apt.sources_list(host, apt.configured_sources(), catalog.base_suites(host))
    (chroot.share / "sources.list").write_text(sources)
    (chroot.share / "apt.conf").write_text(run("apt-config", "dump", "Acquire"))
    for name in ("resolv.conf", "hosts"):
        shutil.copy(f"/etc/{name}", chroot.share)
    chroot.run(
        "cd /mnt; cp sources.list apt.conf /etc/apt; cp --remove-dest resolv.conf hosts /etc;"
        "chown -R lab 'a clone'; cd 'a clone'; runuser -u lab -- sudo make install",
        network=True,
    )
    assert built_for(chroot) == {chroot.release}
    assert "twinrail" in chroot.run("id -nG lab").split()
    assert chroot.run("find '/mnt/a clone' ! -user lab") == ""
    assert sum_with_the_example(chroot) == "the sum is 3\n" * 2
    chroot.run("make -C '/mnt/a clone' uninstall")
    assert [path for path in leftovers(chroot) if "twinrail" in path] == []


# On nodes


def shell(lab, node, script, **options):
    return lab.on(node, "bash", "-euc", script, **options).stdout


def as_owner(lab, node, command):
    """Runs a command as an owner would: logged in without root, with only what is installed."""
    return lab.on(node, "ssh", f"lab@node{node}", command).stdout


def status(lab, node):
    return json.loads(lab.on(node, "/usr/bin/twinrail", "status", "--json").stdout)


def benchmark(lab):
    command = "twinrail bench allreduce --sizes 10K --json"
    result = json.loads(as_owner(lab, 0, command))
    assert result["ranks"] == 2
    assert [row["wrong"] for row in result["rows"]] == [0]
    return result["backend"]


@contextlib.contextmanager
def installed(debs, with_dkms, **options):
    """Bare nodes on which the packages were then installed, and that were joined."""
    layer = with_dkms.share.with_name("layer.tar")
    with_dkms.save(layer)
    options |= {"suite": with_dkms.suite, "layer": layer}
    with open_lab(Options(system=True, bare=True, **options)) as lab:
        rest = " ".join(shutil.copy(debs[name], lab.share) for name in packages.NAMES[1:])
        script = f"""mkdir /etc/twinrail; cat >/etc/twinrail/twinrail.conf
            dpkg --force-confold -i {rest}; test -S /run/twinrail/*.sock
            usermod -aG twinrail lab"""
        try:
            lab.each(lambda node: shell(lab, node, script, input=PORTS))
            token = lab.on(0, "twinrail", "invite").stdout.strip()
            for node in lab.nodes[1:]:
                lab.on(node, "twinrail", "join", token)
            cluster.wait_until_ready(lab)
        except LabError as error:
            raise LabError(f"{error}\n{lab.daemon_logs()}") from None
        yield lab


@contextlib.contextmanager
def running_job(lab):
    """Checked all-reduces between nodes 0 and 1, from before the block until after it."""
    job = lab.share / "job"
    shell(lab, 0, f"cc {LAB}/packages/job.c -o {job} {FLAGS}")
    ranks = [lab.start(node, job, node, "/run/stop") for node in (0, 1)]
    assert [rank.stdout.readline() for rank in ranks] == ["running\n"] * 2
    yield
    assert [rank.poll() for rank in ranks] == [None, None]
    lab.on(0, "touch", "/run/stop")
    said = [rank.communicate(timeout=60) for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0], said


@long
@pytest.mark.parametrize("system", ["with_dkms", "debian_13"])
def test_the_unit_starts_relays_and_a_restart_spares_them(debs, system, request):
    with installed(debs, request.getfixturevalue(system), topology="ring") as lab:
        lab.cable(0, 0, "down")
        with running_job(lab):
            relays = shell(lab, 2, "pgrep twr-relay").split()
            lab.on(2, "systemctl", "restart", "twinraild")
            assert set(relays) & set(shell(lab, 2, "pgrep twr-relay").split())


@pytest.fixture(scope="module")
def nodes(debs, with_dkms):
    with installed(debs, with_dkms) as lab:
        yield lab


def test_an_installed_pair_benchmarks_through_the_module(nodes):
    assert shell(nodes, 0, "stat -c '%U %G %a' /dev/twinrail") == "root twinrail 660\n"
    assert benchmark(nodes) == "kernel"


def test_the_installed_run_finds_its_libraries(nodes, debs):
    said = as_owner(nodes, 0, "ulimit -l; twinrail run -- env")
    assert said.startswith("unlimited\n")
    if (CHECKOUT / "build/lib/twinrail-nccl.so").exists():
        assert re.search(r"^LD_PRELOAD=/usr/lib/.*/twinrail-nccl.so$", said, re.MULTILINE)
    else:
        assert re.search(r"^NCCL_NET_PLUGIN=/usr/lib/.*/twinrail-net.so$", said, re.MULTILINE)


def test_a_rebooted_node_is_back_with_no_command(nodes):
    nodes.reboot(1)
    cluster.wait_until_ready(nodes)
    assert status(nodes, 1)["backend"] == "kernel"
    assert benchmark(nodes) == "kernel"


@long
def test_the_units_sandbox_hides_nothing_from_doctor(nodes):
    said = as_owner(nodes, 0, "twinrail doctor --probe --json || true")
    assert "findings" in json.loads(said)
    said += nodes.on(0, "journalctl", "-u", "twinraild").stdout
    assert not re.findall(r".*(?:not permitted|denied|Read-only|needs root).*", said)


@long
def test_a_nic_that_appears_loads_the_module_and_starts_the_daemon(nodes):
    nodes.nic(1, "remove")
    shell(nodes, 1, "systemctl stop twinraild; rmmod twinrail")
    nodes.nic(1, "add")
    assert shell(nodes, 1, "stat -c '%G %a' /dev/twinrail") == "twinrail 660\n"
    cluster.wait_until_ready(nodes)


@long
def test_an_upgrade_does_not_disturb_a_job(nodes, debs, tmp_path):
    later = [packages.next_version(debs[name], tmp_path) for name in packages.NAMES[1:]]
    later = [shutil.copy(deb, nodes.share / f"next-{deb.name}") for deb in later]
    facts = "systemctl show -P MainPID twinraild; stat -c %i /run/twinrail /sys/module/twinrail"
    with running_job(nodes):
        daemon, *kept = shell(nodes, 0, facts).split()
        nodes.each(lambda node: nodes.on(node, "dpkg", "-i", *later))
        new_daemon, *still = shell(nodes, 0, facts).split()
    assert new_daemon not in (daemon, "0")
    assert still == kept


@long
def test_the_example_builds_and_runs(nodes):
    program = nodes.share / "example"
    shell(nodes, 0, f"cc {EXAMPLE} -o {program} {FLAGS}")
    said = nodes.each(lambda node: as_owner(nodes, node, f"{program} example {node} 2"))
    assert said == ["the sum is 3\n"] * 2


@long
def test_a_mistake_in_the_file_stops_the_daemon_once(nodes):
    script = """cd /etc/twinrail; mv twinrail.conf good; echo 'prot = a' >twinrail.conf
        ! systemctl restart twinraild; sleep 2; systemctl show -P ActiveState twinraild
        journalctl -u twinraild; mv good twinrail.conf; systemctl start twinraild"""
    said = shell(nodes, 0, script)
    assert said.startswith("failed\n")
    assert said.count("/etc/twinrail/twinrail.conf:1: unknown key 'prot'") == 1
    cluster.wait_until_ready(nodes)


@long
def test_without_the_module_package_the_unit_serves_verbs(nodes):
    nodes.on(1, "dpkg", "--purge", "twinrail-dkms")
    deadline = time.monotonic() + 30
    while status(nodes, 1)["backend"] != "verbs":
        assert time.monotonic() < deadline
    cluster.wait_until_ready(nodes)
    benchmark(nodes)


@long
def test_a_purged_node_runs_nothing_of_ours(nodes):
    nodes.on(0, "dpkg", "--purge", *packages.NAMES)
    places = "/etc /run /var/lib /dev /sys/module /usr/lib /usr/bin"
    assert shell(nodes, 0, f"find {places} -iname '*twinrail*'; pgrep twinrail || true") == ""
