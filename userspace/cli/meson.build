# SPDX-License-Identifier: MIT
cli_output_sources = files('cli.c', 'json.c', 'table.c', 'text.c')

executable(
  'twinrail',
  files('invite.c', 'join.c', 'main.c', 'simple.c', 'status.c', 'status_jobs.c'),
  files('status_backend.c'),
  files('leave.c', 'rotate.c', 'status_cabling.c'),
  files('env.c', 'launch.c', 'run.c', 'shell.c'),
  files('doctor.c', 'doctor_print.c'),
  files('metrics.c', 'screen.c', 'top.c', 'top_print.c'),
  cli_output_sources,
  dependencies: [watch_dep, internal_dep, launch_dep, setup_dep, bench_dep],
  install: true,
)
