# SPDX-License-Identifier: MIT
"""Fetches and unpacks distribution packages with a private apt state. Nothing is installed."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .host import Host, LabError, run

_CONFIG = """
Dir::Etc::sourcelist "{state}/sources.list";
Dir::Etc::sourceparts "{state}/none";
Dir::Etc::preferences "{state}/preferences";
Dir::Etc::preferencesparts "{state}/none";
Dir::State "{state}";
Dir::State::status "{state}/status";
Dir::Cache "{state}/cache";
#clear APT::Update;
#clear APT::Architectures;
#clear DPkg::Post-Invoke;
APT::Architecture "{arch}";
APT::Architectures:: "{arch}";
APT::Architectures:: "{host_arch}";
APT::Install-Recommends "false";
APT::Sandbox::User "root";
Acquire::Languages "none";
Acquire::Retries "3";
Debug::NoLocking "true";
"""


def configured_sources() -> str:
    return run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)")


def sources_list(host: Host, configured: str, suites: Sequence[str]) -> str:
    """Writes sources for `suites` on the mirrors in `configured`, lines of "URI SUITE".

    A suite that the system does not use comes from the mirror of the system's own release.
    Security suites live elsewhere, so one that the system does not use is left out.
    """
    mirrors: dict[str, list[str]] = {}
    for line in configured.splitlines():
        if len(fields := line.split()) == 2:
            mirrors.setdefault(fields[1], []).append(fields[0])
    # Other vendors also name a suite after the release, but do not carry its updates.
    own = mirrors.pop(host.codename, None)
    own = mirrors.get(f"{host.codename}-updates", own)
    if not own:
        raise LabError(f"apt has no source for {host.codename}: add one to /etc/apt")
    keyring = f"/usr/share/keyrings/{host.distribution}-archive-keyring.gpg"
    components = "main universe" if host.distribution == "ubuntu" else "main"
    return "".join(
        f"deb [signed-by={keyring}] {mirrors.get(suite, own)[0]} {suite} {components}\n"
        for suite in suites
        if suite in mirrors or not suite.endswith("-security")
    )


class Archive:
    def __init__(self, state: Path) -> None:
        self._state = state
        self._debs = state / "cache/archives"

    def apt(self, program: str, *arguments: str) -> str:
        return run(program, "-c", self._state / "apt.conf", "-q", *arguments, cwd=self._debs)

    def names(self, prefix: str) -> list[str]:
        return self.apt("apt-cache", "pkgnames", prefix).split()

    def download(self, packages: Sequence[str]) -> None:
        self.apt("apt-get", "download", *packages)

    def download_with_dependencies(self, packages: Sequence[str], suite: str = "") -> None:
        prefer = ["--target-release", suite] if suite else []
        self.apt("apt-get", "install", "--yes", "--download-only", *prefer, *packages)

    def unpack(self, root: Path) -> None:
        """Unpacks all that was downloaded, as a merged-/usr tree that works in any place."""
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / "usr" / name).mkdir(parents=True)
            (root / name).symlink_to(f"usr/{name}")
        script = 'dpkg-deb --fsys-tarfile "$0" | tar -x --keep-directory-symlink --no-same-owner'
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            jobs = [
                pool.submit(run, "bash", "-o", "pipefail", "-c", script, deb, cwd=root)
                for deb in self._debs.glob("*.deb")
            ]
        for job in jobs:
            job.result()
        _make_links_relative(root)


def _make_links_relative(root: Path) -> None:
    for folder, folders, files in os.walk(root):
        for name in folders + files:
            link = Path(folder, name)
            if link.is_symlink() and (target := link.readlink()).is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(root / target.relative_to("/"), folder))


@contextlib.contextmanager
def archive(host: Host, suites: Sequence[str], arch: str, near: Path) -> Iterator[Archive]:
    """Opens `suites` for `arch`, keeping the state in a temporary folder under `near`."""
    configured = configured_sources()
    with tempfile.TemporaryDirectory(dir=near) as folder:
        state = Path(folder)
        for name in ("none", "lists/partial", "cache/archives/partial"):
            (state / name).mkdir(parents=True)
        (state / "status").touch()
        (state / "sources.list").write_text(sources_list(host, configured, suites))
        (state / "apt.conf").write_text(_CONFIG.format(state=state, arch=arch, host_arch=host.arch))
        opened = Archive(state)
        opened.apt("apt-get", "update", "--error-on=any")
        yield opened
