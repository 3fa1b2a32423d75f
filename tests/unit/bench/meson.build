# SPDX-License-Identifier: MIT
foreach name : ['pattern', 'plan', 'stats']
  test(
    'bench-' + name,
    executable(
      'test_bench_' + name,
      'test_@0@.c'.format(name),
      dependencies: [measure_dep, cmocka, cc.find_library('m')],
    ),
  )
endforeach

executable(
  'twinrail-bench-sabotaged',
  'sabotaged.c',
  cli_output_sources,
  dependencies: bench_dep,
  link_args: ['-Wl,--wrap=twr_all_reduce', '-Wl,--wrap=twr_put'],
  install: true,
  install_dir: test_bindir,
)
