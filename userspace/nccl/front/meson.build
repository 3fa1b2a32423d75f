# SPDX-License-Identifier: MIT
if not have_cuda
  message('without the CUDA Toolkit, the NCCL front is left out')
  subdir_done()
endif

front_objects = static_library(
  'twinrail-front',
  files(
    'ballot.c',
    'call.c',
    'collectives.c',
    'communicators.c',
    'dlsym.c',
    'group.c',
    'keeper.c',
    'launch.c',
    'member.c',
    'order.c',
    'real.c',
    'say.c',
    'settings.c',
    'vote.c',
  ),
  # TWR_REENTERED() reads return addresses, so a call to NCCL must leave ours.
  c_args: '-fno-optimize-sibling-calls',
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

front_symbols = meson.current_source_dir() / 'front.map'
front_options = {
  'name_prefix': '',
  'link_whole': front_objects,
  'link_args': ['-Wl,--version-script=' + front_symbols, '-Wl,-z,nodelete', '-Wl,-z,defs'],
  'link_depends': front_symbols,
  'dependencies': internal_dep,
  'install': true,
}
shared_module('twinrail-nccl', install_dir: private_libdir, kwargs: front_options)
