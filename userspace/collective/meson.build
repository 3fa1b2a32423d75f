# SPDX-License-Identifier: MIT
library_sources += files(
  'calls.c',
  'comm.c',
  'connect.c',
  'failure.c',
  'host.c',
  'plan.c',
  'sum.c',
  'watch.c',
)
