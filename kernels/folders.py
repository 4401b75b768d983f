"""Where compiled kernels are kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder(name: str) -> Path:
    home = os.environ.get("GRIDSTRIDE_HOME")
    root = Path(home).expanduser() / "cache" if home else platformdirs.user_cache_path("gridstride")
    folder = root / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
