# SPDX-License-Identifier: MIT
test(
  'front-ballot',
  executable(
    'test-front-ballot',
    files('test_ballot.c', '../../../userspace/nccl/front/ballot.c'),
    include_directories: includes,
    dependencies: cmocka,
  ),
)
