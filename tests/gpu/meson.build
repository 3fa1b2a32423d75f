# SPDX-License-Identifier: MIT
subdir('bridge')
