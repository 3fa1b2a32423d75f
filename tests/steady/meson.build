# SPDX-License-Identifier: MIT
executable(
  'twinrail-steady',
  'steady.c',
  dependencies: public_dep,
  install: true,
  install_dir: test_bindir,
  install_rpath: test_rpath,
)

executable(
  'twinrail-steady-tagged',
  files('../conformance/end.c', '../conformance/internal.c', '../conformance/unfenced.c', 'tagged.c'),
  include_directories: include_directories('..'),
  dependencies: internal_dep,
  install: true,
  install_dir: test_bindir,
)

executable(
  'twinrail-steady-packed',
  'packed.c',
  dependencies: ranks_dep,
  install: true,
  install_dir: test_bindir,
)
