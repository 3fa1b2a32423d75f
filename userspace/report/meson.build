# SPDX-License-Identifier: MIT
# The page of `twinrail bench --report`.
report_dep = declare_dependency(
  sources: files('bandwidth.c', 'cabling.c', 'latency.c', 'page.c'),
  dependencies: [doctor_dep, cc.find_library('m')],
)
