"""Tune, time and check GPU kernel launches.

- `tune` finds the fastest correct configuration of a function's knobs.
- `autotune` is a decorator that does so on the first call. It can replace `triton.autotune`.
- `measure` times one call.
- `regrid` finds better grid sizes for the kernels that a call launches, without their source.
- `simulate` runs a CUDA kernel on NumPy arrays, and explains its bugs and its speed. It needs no
  GPU.
- `check` tests a launch against a GPU's limits. It needs no GPU.
- `check_configs` finds the GPUs on which a Triton kernel's configurations fit. It needs no GPU.
- `audit` finds the launches in a profile that waste the GPU. It needs no GPU.

Bad input raises `InputError`, and a device that cannot be used raises `DeviceError`. Each name is
imported when it is first used, so `import gridstride` is fast.

Examples
--------
>>> import gridstride
>>> gridstride.check(grid=1024, block=256, gpu="h100").ok
True
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gridstride.explore.api.auditing import audit
    from gridstride.explore.api.autotuning.decorator import autotune
    from gridstride.explore.api.checking import check
    from gridstride.explore.api.config_checking.checking import check_configs
    from gridstride.explore.api.regridding import regrid
    from gridstride.explore.api.simulating import simulate
    from gridstride.explore.api.tuning import measure, tune
    from gridstride.kernels.errors import DeviceError, InputError

_MODULE_BY_NAME = {
    "tune": "explore.api.tuning",
    "autotune": "explore.api.autotuning.decorator",
    "measure": "explore.api.tuning",
    "regrid": "explore.api.regridding",
    "simulate": "explore.api.simulating",
    "check": "explore.api.checking",
    "check_configs": "explore.api.config_checking.checking",
    "audit": "explore.api.auditing",
    "InputError": "kernels.errors",
    "DeviceError": "kernels.errors",
}
_SUBPACKAGES = ("explore", "kernels", "pages")

__all__ = [
    "DeviceError",
    "InputError",
    "audit",
    "autotune",
    "check",
    "check_configs",
    "measure",
    "regrid",
    "simulate",
    "tune",
]


def _why_unsupported() -> str:
    """Return why gridstride cannot run on this operating system, or "" if it can."""
    if sys.platform == "win32":
        return (
            "On Windows, gridstride needs WSL 2. Run `wsl --install` in PowerShell, then install "
            "and run gridstride inside WSL. WSL uses the GPU through the NVIDIA driver that is "
            "installed on Windows."
        )
    return ""


def __getattr__(name: str) -> Any:
    """Import a public name or a subpackage on first use."""
    if name in _SUBPACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _MODULE_BY_NAME:
        public_names = ", ".join(_MODULE_BY_NAME)
        raise AttributeError(
            f"gridstride has no attribute {name!r}. Its public names are {public_names}."
        )
    module_name = _MODULE_BY_NAME[name]
    reason = _why_unsupported()
    # The exception classes can be imported on every operating system.
    if reason and module_name != "kernels.errors":
        raise __getattr__("DeviceError")(reason)
    return getattr(importlib.import_module(f"{__name__}.{module_name}"), name)


def __dir__() -> list[str]:
    return [*_MODULE_BY_NAME, *_SUBPACKAGES]
