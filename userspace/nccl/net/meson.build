# SPDX-License-Identifier: MIT
net_symbols = meson.current_source_dir() / 'plugin.map'

# Never unmapped: an aborted NCCL calls dlclose() with connections open, and their threads running.
net_plugin = shared_module(
  'twinrail-net',
  files('connect.c', 'domain.c', 'memory.c', 'plugin.c', 'report.c', 'transfer.c'),
  name_prefix: '',
  dependencies: internal_dep,
  gnu_symbol_visibility: 'hidden',
  link_args: ['-Wl,--version-script=' + net_symbols, '-Wl,-z,nodelete', '-Wl,-z,defs'],
  link_depends: net_symbols,
  install: true,
  install_dir: private_libdir,
)
