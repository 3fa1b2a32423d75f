# SPDX-License-Identifier: MIT
checker = static_library(
  'checker',
  files('contents.c', 'lanes.c', 'pipes.c', 'world.c'),
  dependencies: internal_dep,
)

foreach name, suite : {'schedules': ['slow'], 'mutants': []}
  test(
    'checker-' + name,
    executable(
      'test-checker-' + name,
      'test_' + name + '.c',
      link_with: checker,
      dependencies: [internal_dep, cmocka],
    ),
    suite: suite,
    timeout: 120,
  )
endforeach
