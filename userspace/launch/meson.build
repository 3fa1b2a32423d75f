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
      'machine.c',
      'network.c',
      'options.c',
      'settings.c',
      'words.c',
    ),
    c_args: '-DTWR_LIBDIR="@0@"'.format(private_libdir),
    dependencies: launch_needs,
  ),
  dependencies: launch_needs,
)

if cc.links('int main(void) { return 0; }', args: '-static', name: 'a static program')
  executable(
    'twinrail-probe',
    'probe.c',
    include_directories: includes,
    link_args: ['-static', '-s'],
    override_options: ['b_sanitize=none'],
    install: true,
    install_dir: private_libdir,
  )
else
  message('there is no static C library: `twinrail run` will not look into images')
endif
