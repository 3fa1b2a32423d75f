# SPDX-License-Identifier: MIT
foreach name : ['net']
  test(
    'doctor-' + name,
    executable(
      'doctor-' + name,
      'test_@0@.c'.format(name),
      c_args: '-Wno-unused-parameter',
      dependencies: [net_dep, cmocka],
    ),
  )
endforeach
