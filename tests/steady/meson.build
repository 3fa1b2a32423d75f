# SPDX-License-Identifier: MIT
executable(
  'twinrail-steady',
  'steady.c',
  dependencies: public_dep,
  install: true,
  install_dir: test_bindir,
  install_rpath: test_rpath,
)
