# SPDX-License-Identifier: MIT
"""Keeps the man pages, the completion and the packages' versions in step with the programs."""

import re
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
TWINRAIL, DAEMON = CHECKOUT / "build/bin/twinrail", CHECKOUT / "build/bin/twinraild"
EVERYWHERE = {"--json", "--help"}


def output(*argv):
    return subprocess.check_output(argv, text=True, stdin=subprocess.DEVNULL, timeout=20)


def source(name):
    return (CHECKOUT / name).read_text()


def described_flags(help_text):
    """Those of the usage lines and the list. The prose may name other programs' flags."""
    heads = re.findall(r"^(?:Usage:| +twinrail) .*|^  -.*?(?=  |$)", help_text, re.MULTILINE)
    return set(re.findall(r"--[a-z][\w-]*", " ".join(heads)))


def documented(page):
    """The bold words of the lines that are followed by a definition."""
    return set(re.findall(r"\*\*([\w-]+)", " ".join(re.findall(r"^(.*)\n: ", page, re.MULTILINE))))


def flags(words):
    return {word for word in words if word.startswith("--")}


def complete(*words):
    return set(output(CHECKOUT / "packaging/completion/words", TWINRAIL, *words).split())


@pytest.fixture(scope="module")
def helps():
    commands = re.findall(r"^  ([a-z]+) ", output(TWINRAIL, "--help"), re.MULTILINE)
    assert "status" in commands
    return {command: output(TWINRAIL, command, "--help") for command in commands}


def test_the_commands_page_has_every_command_and_flag(helps):
    pattern = r"^## twinrail (\w+)(.*?)(?=^#)"
    sections = dict(re.findall(pattern, source("man/twinrail.1.md"), re.MULTILINE | re.DOTALL))
    in_page = {name: flags(documented(text)) - EVERYWHERE for name, text in sections.items()}
    assert in_page == {name: described_flags(text) - EVERYWHERE for name, text in helps.items()}
    assert complete("bench", "") == {w for w in documented(sections["bench"]) if w[0] != "-"}


def test_the_daemons_page_has_every_flag():
    in_help = described_flags(output(DAEMON, "--help"))
    assert flags(documented(source("man/twinraild.8.md"))) == in_help


def test_the_configurations_page_has_every_key(tmp_path):
    (tmp_path / "file").write_text("unknown = 1\n")
    argv = [DAEMON, "--check", "--config", tmp_path / "file"]
    said = subprocess.run(argv, capture_output=True, text=True, timeout=20, check=False).stderr
    keys = said.strip().partition("the keys are ")[2].split(", ")
    page = source("man/twinrail.conf.5.md")
    assert set(re.findall(r"^\*\*([\w-]+)\*\* =", page, re.MULTILINE)) == set(keys)


def test_the_shipped_configuration_changes_nothing_until_it_is_edited(tmp_path):
    shipped = CHECKOUT / "packaging/twinrail.conf"
    defaults = output(DAEMON, "--check", "--config", "/dev/null")
    assert output(DAEMON, "--check", "--config", shipped) == defaults
    (tmp_path / "file").write_text(re.sub(r"^#(?=\w)", "", shipped.read_text(), flags=re.MULTILINE))
    assert "port = " in output(DAEMON, "--check", "--config", tmp_path / "file")


def test_the_librarys_page_has_every_call_on_a_communicator():
    header = source("userspace/include/twinrail.h")
    calls = set(re.findall(r"^int (twr_\w+)\(struct twr_comm \*", header, re.MULTILINE))
    assert {w for w in documented(source("man/libtwinrail.3.md")) if w.startswith("twr_")} == calls


def test_completion_offers_commands_flags_modes_and_values(helps):
    assert complete("") == set(helps)
    for command, text in helps.items():
        assert complete(command, "--") == described_flags(text) | EVERYWHERE
    assert {"link", "allreduce"} <= complete("bench", "")
    assert complete("env", "--format", "") == {"shell", "env-file", "compose", "cdi"}
    assert complete("invite", "--valid", "") == set()
    assert complete("run", "--", "ls", "-") == set()
    assert complete("nonsense", "-") == set()


def test_the_packages_have_the_programs_version():
    version = output(TWINRAIL, "--version").split()[1]
    assert source("debian/changelog").startswith(f"twinrail ({version})")
    assert f'PACKAGE_VERSION="{version}"' in source("dkms.conf")
