# SPDX-License-Identifier: MIT
sodium = dependency('libsodium', required: false)
mnl = dependency('libmnl', required: false)
have_daemon = sodium.found() and mnl.found() and json_c.found()
if not have_daemon
  message('libsodium, libmnl or json-c is missing: twinraild is left out')
  subdir_done()
endif

# The node decides, and does no I/O.
node_sources = files(
  'core/advert.c',
  'core/frame.c',
  'core/identity.c',
  'core/io.c',
  'core/map_build.c',
  'core/path.c',
  'core/peer.c',
  'core/route.c',
  'core/token.c',
  'rails/negotiation.c',
  'rails/rail.c',
  'discovery/absence.c',
  'discovery/claim.c',
  'discovery/gossip.c',
  'discovery/hello.c',
  'discovery/liveness.c',
  'discovery/members.c',
  'discovery/non_member.c',
  'discovery/peers.c',
  'discovery/team.c',
  'membership/join.c',
  'membership/leave.c',
  'membership/lineage.c',
  'membership/rekey.c',
  'membership/rotate.c',
  'requests/dispatch.c',
  'requests/echo.c',
  'requests/idle.c',
  'requests/launch.c',
  'requests/relay_order.c',
  'requests/rpc_client.c',
  'requests/rpc_server.c',
  'requests/status.c',
)

# The loop drives it on a real machine.
loop_sources = files(
  'os/changes.c',
  'os/connection.c',
  'os/container.c',
  'os/ether.c',
  'os/listener.c',
  'os/log.c',
  'os/notify.c',
  'os/proof.c',
  'os/relay.c',
  'os/relay_start.c',
  'os/store.c',
  'os/task.c',
  'os/user.c',
  'os/worker.c',
  'backend/backends.c',
  'backend/ended_channels.c',
  'backend/genl.c',
  'backend/lease.c',
  'backend/survivors.c',
  'backend/verbs_client.c',
  'backend/verbs_proof.c',
  'backend/verbs_rails.c',
  'backend/verbs_rails_file.c',
  'jobs.c',
  'loop.c',
  'rpc_task.c',
  'server.c',
  'watch.c',
  'watch_task.c',
)

daemon_needs = [watch_dep, libsystemd, config_dep, facts_dep, internal_dep, sodium, mnl, runtime_dep]
daemon_dep = declare_dependency(
  link_with: static_library('twinraild', node_sources, loop_sources, dependencies: daemon_needs),
  dependencies: daemon_needs,
)

executable('twinraild', 'main.c', dependencies: [daemon_dep, term_dep], install: true)
