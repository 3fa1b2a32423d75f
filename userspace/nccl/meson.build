# SPDX-License-Identifier: MIT
subdir('net')
subdir('front')
