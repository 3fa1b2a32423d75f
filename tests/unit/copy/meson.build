# SPDX-License-Identifier: MIT
test(
  'copy-store',
  executable(
    'copy-store',
    'test_store.c',
    c_args: '-Wno-unused-parameter',
    dependencies: [copy_dep, cmocka],
  ),
)
