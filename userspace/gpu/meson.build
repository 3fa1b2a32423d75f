# SPDX-License-Identifier: MIT

# With have_cuda, C code sees TWR_HAVE_CUDA and cuda.h, and a folder embeds its kernels like this:
#
#   custom_target(input: 'work.cu', output: 'work_image.c', depfile: 'work_image.d',
#                 command: cuda_embed + ['twr_work_image'])
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: false, native: true)
have_cuda = false
if not get_option('cuda')
  message('CUDA is switched off: the GPU executor, its tests and its benchmarks are left out')
elif not nvcc.found()
  message('the CUDA Toolkit is missing: the GPU executor, its tests and its benchmarks are left out')
elif not run_command(nvcc, '--list-gpu-code', check: false).stdout().contains('sm_121')
  message('the CUDA Toolkit is older than 12.9: the GPU executor, its tests and its benchmarks are left out')
else
  have_cuda = true
endif

library_sources += files('pinning.c')
if have_cuda
  fs = import('fs')
  nvcc_path = run_command('readlink', '-f', nvcc.full_path(), check: true).stdout().strip()
  add_project_arguments(
    '-DTWR_HAVE_CUDA',
    '-idirafter' + fs.parent(fs.parent(nvcc_path)) / 'include',
    language: 'c',
  )
  cuda_embed = [
    find_program('embed'),
    nvcc_path,
    get_option('werror').to_string(),
    meson.project_source_root(),
    '@INPUT@',
    '@OUTPUT@',
    '@DEPFILE@',
  ]
  library_sources += files('driver.c', 'memory.c')
else
  library_sources += files('absent.c')
endif
