# SPDX-License-Identifier: MIT
library_sources += files('pages.c', 'talk.c')

# Only the header is needed: the library is opened at run time.
have_verbs = cc.has_header('infiniband/verbs.h')
if have_verbs
  library_sources += files(
    'api.c',
    'builder.c',
    'channel.c',
    'half.c',
    'paths.c',
    'queue_pair.c',
    'service.c',
    'daemon.c',
    'verbs.c',
  )
else
  message('libibverbs-dev is missing: the verbs backend is left out')
  library_sources += files('absent.c')
endif
