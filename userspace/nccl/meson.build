# SPDX-License-Identifier: MIT
subdir('net')
