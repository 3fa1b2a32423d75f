# SPDX-License-Identifier: MIT
json_c = dependency('json-c', version: '>= 0.15', required: packaged)
if not json_c.found()
  message('json-c is missing: the container runtime is left out')
  subdir_done()
endif

runtime_needs = [launch_dep, json_c]
runtime_dep = declare_dependency(
  link_with: static_library(
    'twinrail-runtime',
    files('document.c', 'rootfs.c', 'spec.c'),
    dependencies: runtime_needs,
  ),
  dependencies: runtime_needs,
)

executable(
  'twinrail-runtime',
  'main.c',
  dependencies: [runtime_dep, config_dep, term_dep],
  install: true,
  install_dir: get_option('libexecdir'),
)
