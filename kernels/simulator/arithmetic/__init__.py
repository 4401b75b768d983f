"""The pure PTX instructions, computed with NumPy on many threads at once.

Each module registers the opcode forms that it implements. A form that none of them lists is
unsupported, so an unknown modifier is never ignored.
"""

from . import bits, comparison, conversion, floating, integer, packed_integer  # noqa: F401
from .forms import Form, Operation, find_operation, supported_forms

__all__ = ["Form", "Operation", "find_operation", "supported_forms"]
