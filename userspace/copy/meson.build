# SPDX-License-Identifier: MIT
copy_needs = [setup_dep, xxhash]
if cc.has_function('XXH3_64bits_dispatch', dependencies: xxhash)
  copy_needs += declare_dependency(compile_args: '-DTWR_XXH_DISPATCH')
endif
copy_dep = declare_dependency(
  link_with: static_library(
    'twinrail-copy',
    files('disk.c', 'frame.c', 'group.c', 'protocol.c', 'receive.c', 'send.c', 'source.c', 'store.c'),
    dependencies: copy_needs,
  ),
  dependencies: copy_needs,
)
