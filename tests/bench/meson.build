# SPDX-License-Identifier: MIT
executable(
  'twinrail-bench-sabotaged',
  'sabotaged.c',
  dependencies: bench_dep,
  link_args: ['-Wl,--wrap=twr_all_reduce', '-Wl,--wrap=twr_put'],
  install: true,
  install_dir: test_bindir,
)

executable(
  'twr-bench-beside',
  'beside.c',
  dependencies: measure_dep,
  install: true,
  install_dir: test_bindir,
)
