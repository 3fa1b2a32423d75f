# SPDX-License-Identifier: MIT
term_dep = declare_dependency(
  link_with: static_library(
    'twinrail-term',
    files('json.c', 'message.c', 'options.c', 'screen.c', 'shell.c', 'table.c', 'text.c'),
    dependencies: internal_dep,
  ),
  dependencies: internal_dep,
)
