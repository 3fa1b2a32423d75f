# SPDX-License-Identifier: MIT
foreach name, link_args : {
  'cells': [],
  'device_memory': ['-Wl,--wrap=twr_cuda_is_device_pointer'],
  'errors': [],
  'one_process': [],
  'rendezvous': [],
}
  test(
    'lib-' + name,
    executable('test-lib-' + name, name + '.c', dependencies: [internal_dep, cmocka], link_args: link_args),
    timeout: 120,
  )
endforeach
