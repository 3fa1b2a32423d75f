# SPDX-License-Identifier: MIT
foreach name, link_args : {
  'cells': [],
  'device_memory': ['-Wl,--wrap=twr_cuda_is_device_pointer'],
  'errors': [],
  'full_box': ['-Wl,--wrap=twr_cuda_host_register', '-Wl,--wrap=twr_cuda_host_unregister'],
  'one_process': [],
  'pace': [],
  'pack': [],
  'rendezvous': [],
}
  test(
    'lib-' + name,
    executable('test-lib-' + name, name + '.c', dependencies: [internal_dep, cmocka], link_args: link_args),
    timeout: 120,
  )
endforeach
