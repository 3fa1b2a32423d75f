# SPDX-License-Identifier: MIT
executable(
  'twinrail-net-driver',
  files('connection.c', 'main.c', 'messages.c', 'quiet.c', 'setup.c', 'steady.c', 'table.c'),
  include_directories: includes,
  dependencies: [dependency('threads'), cc.find_library('dl')],
  install: true,
  install_dir: test_bindir,
)
