# SPDX-License-Identifier: MIT
# `twinrail bench`, which a test also builds with a fault in it.
bench_dep = declare_dependency(
  sources: files(
    'bench.c',
    'bench_args.c',
    'bench_model.c',
    'bench_print.c',
    'bench_ranks.c',
    'bench_report.c',
  ),
  dependencies: [measure_dep, report_dep],
)

cli_sources = files(
  'doctor.c',
  'doctor_print.c',
  'env.c',
  'invite.c',
  'join.c',
  'launch.c',
  'leave.c',
  'main.c',
  'metrics.c',
  'rotate.c',
  'run.c',
  'status.c',
  'status_backend.c',
  'status_cabling.c',
  'status_jobs.c',
  'top.c',
  'top_print.c',
)
cli_needs = [bench_dep, launch_dep, term_dep, watch_dep]
if have_setup
  cli_sources += files('setup.c', 'setup_engines.c', 'setup_print.c')
  cli_needs += setup_dep
else
  cli_sources += files('setup_absent.c')
endif

executable('twinrail', cli_sources, dependencies: cli_needs, install: true)
