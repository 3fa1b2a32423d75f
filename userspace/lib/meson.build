# SPDX-License-Identifier: MIT
library_sources += files(
  'channel.c',
  'domain.c',
  'fault.c',
  'host.c',
  'host_call.c',
  'job.c',
  'kernel.c',
  'memory.c',
  'pace.c',
  'put.c',
  'recent.c',
  'region.c',
  'ring.c',
)

# Ranks on one machine.
library_sources += files(
  'local/copier.c',
  'local/copy.c',
  'local/foreign.c',
  'local/link.c',
  'local/local.c',
  'local/memory.c',
  'local/rail.c',
  'local/rendezvous.c',
  'local/service.c',
  'local/window.c',
)

# Channels through other nodes.
library_sources += files(
  'detour/carrier.c',
  'detour/cell.c',
  'detour/detour.c',
  'detour/leg.c',
  'detour/tunnel.c',
)

if not gpu_tests_only
  library_sources += files('probe_channel.c')
  subdir('verbs')
endif
