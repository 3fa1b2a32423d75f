# SPDX-License-Identifier: MIT
foreach name : ['fit', 'pattern', 'plan', 'stats']
  test(
    'bench-' + name,
    executable(
      'test_bench_' + name,
      'test_@0@.c'.format(name),
      dependencies: [measure_dep, cmocka, cc.find_library('m')],
    ),
  )
endforeach
