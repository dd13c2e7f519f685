"""Points the library to the NVRTC that pip installed."""

import os
import sys
from pathlib import Path

# CUDA 12 comes first: if a framework brought it, the driver may be too old for 13.
_LIBRARIES = ("nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "nvidia/cu13/lib/libnvrtc.so.13")


def use_installed_wheel() -> None:
    candidates = (Path(folder, library) for library in _LIBRARIES for folder in sys.path)
    found = next((path for path in candidates if os.path.isfile(path)), None)
    if found and not os.environ.get("QFUSE_NVRTC"):
        os.environ["QFUSE_NVRTC"] = str(found.absolute())
