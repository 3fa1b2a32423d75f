# SPDX-License-Identifier: MIT
ranks_dep = declare_dependency(
  link_with: static_library(
    'test-ranks',
    files(
      'batch.c',
      'calls.c',
      'data.c',
      'device.c',
      'failures.c',
      'launch.c',
      'messages.c',
      'rank.c',
      'reference.c',
    ),
    dependencies: internal_dep,
  ),
  include_directories: '.',
  dependencies: [internal_dep, cc.find_library('m')],
)

executable(
  'twr-test-ranks',
  'main.c',
  dependencies: ranks_dep,
  install: true,
  install_dir: test_bindir,
)
