"""Fused low-bit kernels for NVIDIA GPUs. PyTorch's layers are in qfuse.torch."""

from . import _core, _nvrtc
from ._core import *  # noqa: F403

__version__: str = _core.VERSION

_nvrtc.use_installed_wheel()
