# SPDX-License-Identifier: MIT
cut_calls = []
foreach call : ['fsync', 'mkdir', 'rename', 'rmdir', 'symlink', 'unlink', 'write']
  cut_calls += '-Wl,--wrap=' + call
endforeach

foreach name : ['facts', 'addresses', 'plan', 'power', 'properties', 'record']
  test(
    'setup-' + name,
    executable(
      'setup-' + name,
      ['test_@0@.c'.format(name), 'world.c'],
      c_args: ['-Wno-unused-parameter', '-DSOURCES="@0@"'.format(meson.current_source_dir())],
      link_args: name == 'power' ? cut_calls : [],
      dependencies: [setup_dep, cmocka],
    ),
  )
endforeach
