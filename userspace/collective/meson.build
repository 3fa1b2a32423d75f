# SPDX-License-Identifier: MIT
library_sources += files(
  'all_reduce.c',
  'comm.c',
  'connect.c',
  'failure.c',
  'host.c',
  'plan.c',
  'sum.c',
  'watch.c',
)
