# SPDX-License-Identifier: MIT
test(
  'module-facts',
  executable(
    'test-module-facts',
    'test_module_facts.c',
    c_args: '-Wno-unused-parameter',
    dependencies: [facts_dep, cmocka],
  ),
)
