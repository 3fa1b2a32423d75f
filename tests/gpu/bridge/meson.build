# SPDX-License-Identifier: MIT
executable(
  'twinrail-bridge',
  'bridge.c',
  'main.c',
  dependencies: measure_dep,
  install: true,
  install_dir: test_bindir,
)

executable(
  'twinrail-bridge-agent',
  'agent.c',
  dependencies: internal_dep,
  install: true,
  install_dir: test_bindir,
)
