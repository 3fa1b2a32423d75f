# SPDX-License-Identifier: MIT
# These decide, and do no I/O.
setup_sources = files(
  'plan/addresses.c',
  'plan/cabling.c',
  'plan/claims.c',
  'plan/plan.c',
  'plan/subnets.c',
  'plan/survey.c',
  'plan/verdict.c',
)

# The agent, which runs on every node.
setup_sources += files(
  'agent/address.c',
  'agent/agent.c',
  'agent/arp.c',
  'agent/beacon.c',
  'agent/daemon.c',
  'agent/gather.c',
  'agent/half_users.c',
  'agent/live.c',
  'agent/netlink.c',
  'agent/ownership.c',
  'agent/protocol.c',
  'agent/render.c',
  'agent/service.c',
  'agent/transaction.c',
  'agent/undo_state.c',
)

# Its part in `twinrail enable`.
setup_sources += files(
  'engines/docker.c',
  'engines/dockerd.c',
  'engines/engines.c',
  'engines/hook.c',
  'engines/nvidia.c',
  'engines/podman.c',
)

# The coordinator.
setup_sources += files('coordinator.c', 'agents.c', 'nodes.c', 'remote.c')

setup_needs = [runtime_dep, routing_dep, net_dep, term_dep, libnl, sodium]
setup_dep = declare_dependency(
  link_with: static_library(
    'twinrail-setup',
    setup_sources,
    c_args: '-DTWR_LIBEXECDIR="@0@"'.format(get_option('libexecdir')),
    dependencies: setup_needs,
  ),
  dependencies: setup_needs,
)
