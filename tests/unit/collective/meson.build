# SPDX-License-Identifier: MIT
foreach name : ['arguments', 'plan', 'ranks', 'sum']
  test(
    'collective-' + name,
    executable('test-collective-' + name, name + '.c', dependencies: [ranks_dep, cmocka]),
    timeout: 120,
  )
endforeach
