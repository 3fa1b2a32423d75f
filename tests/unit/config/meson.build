# SPDX-License-Identifier: MIT
test(
  'config',
  executable(
    'config',
    'test_parse.c',
    c_args: '-Wno-unused-parameter',
    dependencies: [config_dep, cmocka],
  ),
)
