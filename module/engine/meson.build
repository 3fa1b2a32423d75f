# SPDX-License-Identifier: MIT
engine_sources = files(
  'await.c',
  'channel.c',
  'connect.c',
  'domain.c',
  'message.c',
  'poller.c',
  'put.c',
  'queue.c',
  'rail.c',
  'ring.c',
)
library_sources += engine_sources
