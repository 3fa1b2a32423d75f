# SPDX-License-Identifier: MIT
subdir('bridge')

team_sources = files('team.c')
if have_cuda
  team_sources += custom_target(
    input: 'probes.cu',
    output: 'probes_image.c',
    depfile: 'probes_image.d',
    command: cuda_embed + ['twr_probes_image'],
  )
endif
team_program = {
  'link_with': static_library('team', team_sources, dependencies: internal_dep),
  'dependencies': [internal_dep, cc.find_library('m')],
  'install': true,
  'install_dir': test_bindir,
}
test('norm', executable('twr-test-norm', 'norm.c', kwargs: team_program), timeout: 120)

if have_cuda
  executable('twr-test-soak', 'soak.c', kwargs: team_program)
  foreach name, source : {'twr-bench-norm': 'bench_norm.c', 'twr-test-prefetch': 'prefetch.c'}
    executable(name, source, '../../userspace/bench/stats.c', kwargs: team_program)
  endforeach
  executable(
    'twr-test-codec',
    'codec.c',
    '../../userspace/bench/stats.c',
    custom_target(
      input: 'codec.cu',
      output: 'codec_image.c',
      depfile: 'codec_image.d',
      command: cuda_embed + ['twr_codec_image'],
    ),
    kwargs: team_program,
  )
  executable(
    'twr-test-load',
    'load.c',
    '../../userspace/doctor/probe/gpu_load.c',
    '../../userspace/facts/survey/nvml.c',
    custom_target(
      input: '../../userspace/doctor/probe/gpu_load.cu',
      output: 'gpu_load_image.c',
      depfile: 'gpu_load_image.d',
      command: cuda_embed + ['twr_gpu_load_image'],
    ),
    kwargs: team_program + {'dependencies': [facts_dep, cc.find_library('m')]},
  )
  executable(
    'twr-test-device',
    'device.c',
    custom_target(
      input: 'echo.cu',
      output: 'echo_image.c',
      depfile: 'echo_image.d',
      command: cuda_embed + ['echo_image'],
    ),
    dependencies: internal_dep,
    install: true,
    install_dir: test_bindir,
  )
endif
subdir('nccl-front')
