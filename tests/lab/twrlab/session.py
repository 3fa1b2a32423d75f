# SPDX-License-Identifier: MIT
"""From options to a ready lab: the one way in, for scripts and for pytest."""

import contextlib
from collections.abc import Iterator

from . import catalog, cluster, kit, pack
from .lab import Lab, booted
from .options import Options
from .system import SystemLab
from .topology import Topology
from .uml import UmlLab


@contextlib.contextmanager
def open_lab(options: Options) -> Iterator[Lab]:
    Topology(options.topology, options.nodes)  # refuse before anything is fetched
    with contextlib.ExitStack() as stack:
        if options.pack:
            parts = stack.enter_context(pack.opened(options.pack, options.arch))
        else:
            parts = kit.assemble(options.kernel, options.arch)
        kind = (
            UmlLab if catalog.is_process(options.kernel) else SystemLab if options.system else Lab
        )
        lab = stack.enter_context(booted(options, parts, kind))
        if not options.bare:
            cluster.form(lab)
        yield lab
