"""The built-in ops. Each subpackage defines one op and exports it as `OP`."""

import importlib
import pkgutil
from functools import cache

from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.ops.op import Op


@cache
def all_ops() -> dict[str, Op]:
    """Import every op's package, and return the ops by name."""
    folders = [module.name for module in pkgutil.iter_modules(__path__) if module.ispkg]
    ops = (importlib.import_module(f"{__name__}.{folder}").OP for folder in folders)
    return {op.name: op for op in ops}


def built_in_op(name: str) -> Op:
    """Return the op with this name, or raise InputError."""
    if name not in all_ops():
        raise InputError(
            f"There is no op named {quoted(name)}. Use one of these ops: {', '.join(all_ops())}."
        )
    return all_ops()[name]
