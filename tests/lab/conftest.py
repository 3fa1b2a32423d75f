# SPDX-License-Identifier: MIT
"""Fixtures for tests that need nodes. docs/internals/testing.md shows how to use them."""

import contextlib
import dataclasses
from collections.abc import Generator
from typing import Any

import pytest
from twrlab import catalog
from twrlab.host import UnavailableError, build_dir, native_arch, this_host
from twrlab.lab import Lab
from twrlab.options import Options
from twrlab.session import open_lab

TARGETS: dict[str, dict[str, Any]] = {
    "default": {},
    "linux6.1": {"kernel": "6.1"},
    "linux7": {"kernel": "7"},
    **({} if native_arch() == "arm64" else {"arm64": {"arch": "arm64"}}),
}
# The Sparks' architecture. `make test` leaves the other targets to `make test-long`.
NEAREST = "arm64" if "arm64" in TARGETS else "default"
# A mark with any of these chooses its own kernel.
NEED_QEMU = {"kernel", "arch", "cpus", "shared_ram", "system", "pack"}


def quickest_kernel() -> str | None:
    try:
        catalog.flavour(this_host(), "uml", native_arch())
    except UnavailableError:
        return None
    return "uml"


@dataclasses.dataclass(frozen=True)
class Boot:
    """Tests with equal boots share one lab."""

    options: Options
    scope: str


class Holder:
    """The one lab that is alive in this process."""

    def __init__(self) -> None:
        self.lab: Lab | None = None
        self._stack = contextlib.ExitStack()

    def open(self, options: Options) -> Lab:
        if not self.lab:
            self.lab = self._stack.enter_context(open_lab(options))
        return self.lab

    def close(self) -> None:
        self.lab = None
        self._stack.close()


HOLDER = Holder()
FAILED = pytest.StashKey[bool]()


def boot_of(item: pytest.Item | None) -> Boot | None:
    if not isinstance(item, pytest.Function) or not {"lab", "each_lab"} & set(item.fixturenames):
        return None
    settings: dict[str, Any] = {}
    if "each_lab" in item.fixturenames:
        settings = {"debug": True, **TARGETS[str(item.callspec.params["each_lab"])]}
    for mark in reversed(list(item.iter_markers("lab"))):
        settings |= mark.kwargs
    # Those of each_lab are slow, and so are shared between files too.
    scope = "each" if "each_lab" in item.fixturenames else str(item.path)
    scope = item.nodeid if settings.pop("fresh", False) else scope
    if "each_lab" not in item.fixturenames and not NEED_QEMU & settings.keys():
        settings["kernel"] = quickest_kernel()
    return Boot(Options(**settings), scope)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "lab(**options, fresh=False): the lab that a test needs")
    config.addinivalue_line("markers", "front: needs the NCCL front, and so the CUDA Toolkit")


def pytest_itemcollected(item: pytest.Item) -> None:
    """With several workers, one takes all tests that may share a boot, a fixture or a build."""
    boot = boot_of(item)
    group = item.path.stem
    if boot and boot.scope == "each":
        group = f"{boot.options.kernel}-{boot.options.arch}"
    item.add_marker(pytest.mark.xdist_group(group))
    # Other work would slow a shaped rail, or starve one of many nodes until it timed out.
    if boot and (boot.options.rate or (boot.options.nodes or 0) > 3):
        item.add_marker(pytest.mark.alone)
    if item.get_closest_marker("front"):
        built = (build_dir(native_arch()) / "lib/twinrail-nccl.so").exists()
        item.add_marker(pytest.mark.skipif(not built, reason="the front needs the CUDA Toolkit"))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Tests that share a boot run together. Those in QEMU and those that only build take
    longest, so they start first, and no worker is left with one of them at the end."""
    first: dict[object, tuple[bool, int]] = {}
    for index, item in enumerate(items):
        boot = boot_of(item)
        first.setdefault(boot or item.path, (bool(boot and boot.options.kernel == "uml"), index))
    items.sort(key=lambda item: first[boot_of(item) or item.path])


def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    if call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
        item.stash[FAILED] = True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(
    item: pytest.Item, nextitem: pytest.Item | None
) -> Generator[None, None, None]:
    try:
        yield
    finally:
        if lab := HOLDER.lab:
            lab.end_commands()
            # A failed test may have left its nodes in any state.
            if failed := item.stash.get(FAILED, False):
                print(lab.daemon_logs())
            warned = any(map(lab.kernel_trouble, lab.nodes))
            if failed or warned or boot_of(item) != boot_of(nextitem):
                HOLDER.close()


def pytest_sessionfinish() -> None:
    HOLDER.close()


def _open(request: pytest.FixtureRequest) -> Lab:
    boot = boot_of(request.node)
    assert boot
    try:
        return HOLDER.open(boot.options)
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture
def lab(request: pytest.FixtureRequest) -> Lab:
    """A joined pair, or what the test's `lab` marks ask for."""
    return _open(request)


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.long] * (name != NEAREST)) for name in TARGETS]
)
def each_lab(request: pytest.FixtureRequest) -> Lab:
    """The same on every kernel and architecture, with kernel memory poisoned and checked."""
    return _open(request)
