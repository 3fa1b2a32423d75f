# SPDX-License-Identifier: MIT
verbs_tests = {'cores': internal_dep, 'module_facts': facts_dep, 'pages': internal_dep}
if have_daemon
  verbs_tests += {'rails': daemon_dep, 'clients': daemon_dep}
endif
foreach name, needs : verbs_tests
  program = executable(
    'test-verbs-' + name,
    'test_@0@.c'.format(name),
    'tree.c',
    c_args: '-Wno-unused-parameter',
    dependencies: [needs, cmocka],
  )
  test('verbs-' + name, program, timeout: 120)
endforeach
