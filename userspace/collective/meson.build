# SPDX-License-Identifier: MIT
library_sources += files(
  'arguments.c',
  'calls.c',
  'comm.c',
  'connect.c',
  'messages.c',
  'monitor.c',
  'norm.c',
  'rooted.c',
  'tuning.c',
)

library_sources += files('core/failure.c', 'core/outage.c', 'core/sum.c')
subdir('prefetch')
subdir('protocol')

# The executors.
library_sources += files(
  'cpu/norm.c',
  'cpu/packed.c',
  'cpu/pipe.c',
  'cpu/schedule.c',
  'cpu/tagged.c',
  'cpu/watch.c',
)
subdir('cuda')
