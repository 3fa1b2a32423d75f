# SPDX-License-Identifier: MIT
subdir('bridge')

if have_cuda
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
