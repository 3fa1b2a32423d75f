# SPDX-License-Identifier: MIT
"""Twinrail's collectives on PyTorch tensors. See docs/api/collectives.md."""

from .communicator import Communicator
from .library import Error

__all__ = ["Communicator", "Error"]
