# SPDX-License-Identifier: MIT
host_nccl = shared_library(
  'nccl',
  'fake_nccl.c',
  soversion: 2,
  c_args: '-Wno-unused-parameter',
  dependencies: public_dep,
)
bench_cli = static_library('bench-cli', dependencies: bench_dep)

foreach name : ['journal', 'nccl', 'page']
  test(
    'watch-' + name,
    executable(
      'watch-' + name,
      'test_@0@.c'.format(name),
      c_args: '-Wno-unused-parameter',
      link_with: bench_cli,
      dependencies: [watch_dep, cmocka],
    ),
    depends: host_nccl,
    env: {'LD_LIBRARY_PATH': meson.current_build_dir()},
  )
endforeach
