# SPDX-License-Identifier: MIT
foreach name : ['arguments', 'cabled', 'choice', 'packed', 'plan', 'prefetch', 'ranks', 'shape', 'sum', 'timeline', 'tuning']
  test(
    'collective-' + name,
    executable(
      'test-collective-' + name,
      name + '.c',
      c_args: name == 'tuning' ? stored_arg : [],
      dependencies: [ranks_dep, cmocka],
    ),
    suite: name in ['cabled', 'ranks'] ? ['slow'] : [],
    priority: name in ['cabled', 'ranks'] ? 1 : 0,  # the longest start first
    timeout: 120,
  )
endforeach
