# SPDX-License-Identifier: MIT
# These only replay an input. From their link maps, ./run learns what to build for libFuzzer.
fuzzers = {
  'config': [config_dep],
  'daemon': [declare_dependency(link_with: daemon_net), daemon_dep, cmocka],
  'packed': [internal_dep],
  'ring': [fabric_dep],
  'runtime': [setup_dep],
  'wire': [fabric_dep],
}
foreach name, needs : fuzzers
  executable(
    'fuzz-' + name,
    files(name + '.c', 'replay.c'),
    include_directories: include_directories('..'),
    dependencies: needs,
    link_args: '-Wl,-Map=tests/fuzz/@0@.map'.format(name),
  )
endforeach
