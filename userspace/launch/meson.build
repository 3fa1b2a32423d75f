# SPDX-License-Identifier: MIT
launch_needs = [facts_dep, internal_dep]
launch_dep = declare_dependency(
  link_with: static_library(
    'twinrail-launch',
    files(
      'command.c',
      'container.c',
      'env_file.c',
      'image.c',
      'label.c',
      'machine.c',
      'machine_network.c',
      'network.c',
      'options.c',
      'script.c',
      'settings.c',
      'stale.c',
    ),
    c_args: [
      '-DTWR_LIBDIR="@0@"'.format(private_libdir),
      '-DTWR_LIBEXECDIR="@0@"'.format(get_option('libexecdir')),
    ],
    dependencies: launch_needs,
  ),
  dependencies: launch_needs,
)

if have_cuda
  shared_module(
    'twinrail-sockets',
    'sockets.c',
    name_prefix: '',
    dependencies: launch_dep,
    gnu_symbol_visibility: 'hidden',
    link_args: ['-Wl,--exclude-libs,ALL', '-Wl,-z,defs'],
    install: true,
    install_dir: private_libdir,
  )
endif

# What a container gets as its /etc/ld.so.preload.
install_data('ld.so.preload', install_dir: private_libdir)

# See label.h.
foreach engine : ['docker', 'podman']
  install_symlink(
    engine,
    pointing_to: '../../../bin/twinrail',
    install_dir: get_option('libexecdir') / 'twinrail-label' / engine,
  )
endforeach
