# SPDX-License-Identifier: MIT
if have_cuda
  executable(
    'twr-bench-front',
    files('bench.c', '../../../userspace/bench/stats.c'),
    dependencies: internal_dep,
    install: true,
    install_dir: test_bindir,
  )
endif
