# SPDX-License-Identifier: MIT
subdir('lib')
subdir('collective')
subdir('daemon')
subdir('bench')
subdir('front')
subdir('launch')
subdir('doctor')
subdir('verbs')
