# SPDX-License-Identifier: MIT
# `twinrail bench`, which a test also builds with a fault in it.
bench_sources = files('bench.c', 'bench_args.c', 'bench_model.c', 'bench_print.c', 'bench_ranks.c')
bench_needs = [measure_dep, term_dep, cc.find_library('m')]
cli_sources = files('env.c', 'launch.c', 'main.c', 'run.c')
cli_needs = [launch_dep]

if not gpu_tests_only
  bench_sources += files('bench_config.c', 'bench_report.c')
  bench_needs += [report_dep, runtime_dep]
  cli_sources += files(
    'copy.c',
    'doctor.c',
    'doctor_print.c',
    'invite.c',
    'join.c',
    'leave.c',
    'metrics.c',
    'rotate.c',
    'run_agent.c',
    'run_all.c',
    'setup.c',
    'setup_engines.c',
    'setup_print.c',
    'status.c',
    'status_cabling.c',
    'status_jobs.c',
    'top.c',
    'top_print.c',
    'trace.c',
  )
  cli_needs += [copy_dep, setup_dep, watch_dep]
endif

bench_dep = declare_dependency(sources: bench_sources, dependencies: bench_needs)
executable('twinrail', cli_sources, dependencies: [bench_dep, cli_needs], install: true)
