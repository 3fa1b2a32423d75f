# SPDX-License-Identifier: MIT

# Programs that tests run are installed here, which is on a lab node's PATH. One that links
# public_dep also needs test_rpath.
test_bindir = 'tests/bin'
test_rpath = '$ORIGIN/../../lib'

subdir('bench')
subdir('collective')
subdir('conformance')
subdir('net')
subdir('front')
subdir('steady')
subdir('lifetime')

cmocka = dependency('cmocka', required: false)
if cmocka.found()
  subdir('unit')
  subdir('sim')
  subdir('checker')
  subdir('fuzz')
else
  message('cmocka is missing: the unit and engine tests are left out')
endif
subdir('gpu')
