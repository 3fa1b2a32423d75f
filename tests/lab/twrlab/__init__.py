# SPDX-License-Identifier: MIT
"""The lab: emulated nodes with real kernels, cabled like Sparks. See docs/internals/testing.md."""
