# SPDX-License-Identifier: MIT
facts_dep = declare_dependency(
  link_with: static_library(
    'twinrail-facts',
    files('half.c', 'ports.c', 'sysfs.c'),
    include_directories: includes,
  ),
  include_directories: includes,
)
