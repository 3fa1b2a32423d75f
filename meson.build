# SPDX-License-Identifier: MIT
project(
  'twinrail',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'werror=true', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DTWR_RELEASE="@0@"'.format(meson.project_version()),
  '-Wshadow',
  '-Wmissing-prototypes',
  '-Wvla',
  language: 'c',
)

if cc.has_function('__isoc23_strtol')
  add_project_arguments(
    '-include' + meson.current_source_dir() / 'userspace/base/old_glibc.h',
    language: 'c',
  )
endif

gpu_tests_only = get_option('gpu_tests_only')
if gpu_tests_only
  add_project_arguments('-DTWR_GPU_TESTS_ONLY', language: 'c')
else
  # Only its header is needed: the library is opened at run time.
  dependency('libibverbs')
  json_c = dependency('json-c', version: '>= 0.15')
  libarchive = dependency('libarchive')
  libnl = dependency('libnl-route-3.0', include_type: 'system')
  libsystemd = dependency('libsystemd')
  microhttpd = dependency('libmicrohttpd', version: '>= 0.9.73')
  mnl = dependency('libmnl')
  sodium = dependency('libsodium')
  xxhash = dependency('libxxhash', version: '>= 0.8')
endif

# Where the NCCL front, the plugin and the probe go.
packaged = get_option('packaged')
private_libdir = packaged ? get_option('libdir') / 'twinrail' : get_option('libdir')

# Headers are named from these: <twinrail.h>, "engine/engine.h", "base/error.h".
includes = include_directories('userspace/include', 'module/uapi', 'module', 'userspace')

install_headers(
  'module/uapi/twinrail_ioctl.h',
  'module/uapi/twinrail_netlink.h',
  'module/uapi/twinrail_ring.h',
  'userspace/include/twinrail.h',
)

# These folders add to the library's sources.
library_sources = []
subdir('module/engine')
subdir('userspace/base')
subdir('userspace/control')
subdir('userspace/gpu')
subdir('userspace/lib')
subdir('userspace/collective')

library_objects = static_library(
  'twinrail-internal',
  library_sources,
  include_directories: includes,
  gnu_symbol_visibility: 'hidden',
  dependencies: dependency('threads'),
  pic: true,
)

# For our own programs, which also use what the shared library hides.
internal_dep = declare_dependency(
  link_with: library_objects,
  include_directories: includes,
  dependencies: dependency('threads'),
)

symbols = meson.current_source_dir() / 'userspace/lib/libtwinrail.map'
libtwinrail = shared_library(
  'twinrail',
  link_whole: library_objects,
  link_args: '-Wl,--version-script=' + symbols,
  link_depends: symbols,
  dependencies: dependency('threads'),
  version: meson.project_version(),
  soversion: 0,
  install: true,
)

import('pkgconfig').generate(
  name: 'twinrail',
  description: 'Collectives and bonded RDMA channels',
  libraries: ['-L${libdir}', '-ltwinrail'],
)

# For programs that use only what a user can.
public_dep = declare_dependency(
  link_with: libtwinrail,
  include_directories: include_directories('userspace/include', 'module/uapi'),
  dependencies: dependency('threads'),
)

subdir('userspace/term')
subdir('userspace/facts')
subdir('userspace/launch')
if not gpu_tests_only
  subdir('userspace/config')
  subdir('userspace/routing')
  subdir('userspace/facts/survey')
  subdir('userspace/doctor')
  subdir('userspace/watch')
  subdir('userspace/runtime')
  subdir('userspace/daemon')
  subdir('userspace/setup')
  subdir('userspace/copy')
endif
subdir('userspace/bench')
subdir('userspace/cli')
subdir('userspace/nccl')
if not packaged
  subdir('tests')
endif
