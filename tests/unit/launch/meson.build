# SPDX-License-Identifier: MIT
foreach name : ['network', 'report']
  test(
    'launch-' + name,
    executable(
      'launch-' + name,
      'test_@0@.c'.format(name),
      c_args: '-Wno-unused-parameter',
      dependencies: [launch_dep, cmocka],
    ),
  )
endforeach
