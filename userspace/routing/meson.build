# SPDX-License-Identifier: MIT
routing_needs = [net_dep, libnl]
routing_dep = declare_dependency(
  link_with: static_library(
    'twinrail-routing',
    files('firewall.c', 'routing.c'),
    dependencies: routing_needs,
  ),
  dependencies: routing_needs,
)
