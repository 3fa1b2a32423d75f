# SPDX-License-Identifier: MIT
foreach name, sources : {
  'lifetime': files('borders.c', 'cases.c', 'inject.c', 'main.c', 'message.c'),
  'scale': files('scale.c'),
}
  executable(
    'twinrail-' + name,
    sources + files('rig.c'),
    dependencies: [public_dep, dependency('threads')],
    install: true,
    install_dir: test_bindir,
    install_rpath: test_rpath,
  )
endforeach
