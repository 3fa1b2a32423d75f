# SPDX-License-Identifier: MIT
# Stand-ins that let the NCCL front run with no GPU. tests/front/test_front.py uses them.
if not have_cuda
  subdir_done()
endif

fakes = {'install': true, 'install_dir': 'tests/fake'}
fake_cuda = shared_library(
  'cuda',
  files('fake_cuda.c', 'fake_cuda_rest.c'),
  soversion: 1,
  include_directories: includes,
  dependencies: dependency('threads'),
  kwargs: fakes,
)
shared_library(
  'nccl',
  'fake_nccl.c',
  soversion: 2,
  include_directories: includes,
  link_with: fake_cuda,
  install_rpath: '$ORIGIN',
  dependencies: dependency('threads'),
  kwargs: fakes,
)
shared_module(
  'twinrail-net',
  'fake_executor.c',
  link_with: fake_cuda,
  install_rpath: '$ORIGIN',
  kwargs: nccl_options + fakes,
)
shared_module('twinrail-nccl', objects: preload.extract_all_objects(recursive: false), kwargs: preload_options + fakes)
