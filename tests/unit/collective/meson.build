# SPDX-License-Identifier: MIT
foreach name : ['arguments', 'cabled', 'choice', 'plan', 'ranks', 'shape', 'sum', 'tuning']
  test(
    'collective-' + name,
    executable('test-collective-' + name, name + '.c', dependencies: [ranks_dep, cmocka]),
    suite: name == 'cabled' ? ['slow'] : [],
    timeout: 120,
  )
endforeach
