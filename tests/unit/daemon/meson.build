# SPDX-License-Identifier: MIT
daemon_test_args = [
  '-Wno-unused-parameter',
  stored_arg,
  '-DSOURCES="@0@"'.format(meson.current_source_dir()),
  '-DSPARK_TREE="@0@"'.format(meson.current_source_dir() / 'spark.tree'),
]
daemon_net = static_library(
  'daemon-net',
  files('ask.c', 'net.c', '../../../userspace/cli/status_cabling.c'),
  dependencies: [daemon_dep, term_dep, cmocka],
)

foreach name : ['absence', 'cabling', 'mesh', 'member_routes', 'rekey', 'leave', 'claims', 'facts', 'frames', 'golden', 'join', 'launch', 'output', 'rails']
  program = executable(
    'daemon-' + name,
    'test_@0@.c'.format(name),
    c_args: daemon_test_args,
    link_with: daemon_net,
    dependencies: [daemon_dep, cmocka],
  )
  test('daemon-' + name, program, timeout: 120, suite: name == 'facts' ? ['slow'] : [])
endforeach

router = executable(
  'daemon-router',
  'test_router.c',
  c_args: daemon_test_args,
  link_args: [
    '-Wl,--wrap=twr_routing_install,--wrap=twr_routing_uninstall,--wrap=twr_routing_rename',
    '-Wl,--wrap=rtnl_rule_alloc_cache,--wrap=twr_net_read,--wrap=twr_task_start',
  ],
  link_with: daemon_net,
  dependencies: [daemon_dep, cmocka],
)
test('daemon-router', router)

scale = executable(
  'daemon-scale',
  'test_scale.c',
  c_args: daemon_test_args,
  link_with: daemon_net,
  dependencies: [daemon_dep, cmocka],
)
test('daemon-scale', scale, timeout: 300, suite: 'slow', priority: 1)

executable(
  'twr-test-client',
  'client.c',
  dependencies: internal_dep,
  install: true,
  install_dir: test_bindir,
)
