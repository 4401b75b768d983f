"""Record every torch.cat that a PyTorch program makes, as a mix file for `gridstride tune`.

To record a whole program, put this script and the output file before its usual command line:

    python record_cats.py mix.json train.py --epochs 1

To record part of a program, wrap that part in `with record_cats.Recorder("mix.json"): ...`.
This script needs only PyTorch, and not gridstride.
"""

import json
import math
import runpy
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode, _push_mode

CAT_OPS = ("aten::cat", "aten::concat", "aten::concatenate")
SUPPORTED_DTYPES = ("uint8", "float16", "bfloat16", "int32", "float32", "int64", "float64")
# Cat only copies bytes, so any other dtype can be tuned as a supported one of the same size.
DTYPE_BY_SIZE = {1: "uint8", 2: "float16", 4: "float32", 8: "float64"}
# For each rank, this permutation puts the axes of a channels-last tensor in memory order.
CHANNELS_LAST_ORDER = {4: (0, 2, 3, 1), 5: (0, 2, 3, 4, 1)}
MAX_ALIGNMENT = 256
MAX_WORKLOADS = 1000


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    """A context manager that counts the cat calls made inside it, and saves them to `path`."""

    # Without this, operators such as torch.cond and flex attention would raise an error.
    supports_higher_order_operators = True

    def __init__(self, path: str) -> None:
        super().__init__()
        self.path = Path(path).resolve()
        self.calls = Counter[str]()  # Each key is the JSON description of a call.
        self.path.touch()  # This makes a bad path fail now, and not after the program has run.

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Let torch.compile run under this mode. Higher-order operators depend on it."""
        return True

    def _wrap_if_callable(self, argument: Any) -> Any:
        """Make a function argument, such as a branch of torch.cond, run with this recorder active.

        PyTorch disables a dispatch mode while an operator runs the functions passed to it.
        """

        def run_with_recorder(*args: Any) -> Any:
            _push_mode(self)
            try:
                return argument(*args)
            finally:
                _pop_mode()

        return run_with_recorder if callable(argument) else argument

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Run an operator, and count the call if it is a cat that gridstride can tune."""
        kwargs = kwargs or {}
        if op.name() in ("cond", "while_loop"):
            args = map(self._wrap_if_callable, args)
        result = op(*args, **kwargs)
        is_cat = op.name().partition(".")[0] in CAT_OPS
        if is_cat and result.numel() and result.element_size() in DTYPE_BY_SIZE:
            dim = args[1] if len(args) > 1 else kwargs.get("dim", 0)
            call = describe_cat(args[0], dim % result.dim(), result)
            self.calls[json.dumps(call)] += 1
        return result

    def __exit__(self, *exception: object) -> None:
        """Stop recording, and write the mix file with the heaviest workloads first."""
        super().__exit__(*exception)
        workloads = [{"weight": count, **json.loads(call)} for call, count in self.calls.items()]
        workloads.sort(key=total_elements, reverse=True)
        notes = [f"Cat calls recorded: {self.calls.total():,}."]
        if len(workloads) > MAX_WORKLOADS:
            notes.append(
                f"Only the {MAX_WORKLOADS:,} workloads that move the most elements are included."
            )
        mix = {"format": "gridstride-mix", "version": 1, "op": "cat", "notes": notes}
        self.path.write_text(json.dumps({**mix, "workloads": workloads[:MAX_WORKLOADS]}))
        print(
            f"{notes[0]} To tune `cat` for these calls, run: gridstride tune {self.path} --preset "
            "after",
            file=sys.stderr,
        )


def total_elements(workload: dict[str, Any]) -> int:
    """Return the number of elements that a recorded workload copied, over all its calls."""
    return int(workload["weight"] * sum(map(math.prod, workload["shapes"])))


def describe_cat(tensors: list[Any], dim: int, result: Any) -> dict[str, Any]:
    """Describe one cat call as a workload of a mix file.

    Channels-last inputs are described with their axes in memory order. `beyond_cap` gives the
    reason that PyTorch's grid cap cannot affect the call, if there is one.
    """
    non_empty = [tensor for tensor in tensors if tensor.numel()]
    is_contiguous = all(tensor.is_contiguous() for tensor in non_empty)
    order = CHANNELS_LAST_ORDER.get(result.dim())
    if (
        not is_contiguous
        and order
        and all(tensor.permute(order).is_contiguous() for tensor in non_empty)
    ):
        tensors = [tensor.permute(order) if tensor.dim() > 1 else tensor for tensor in tensors]
        dim = order.index(dim)
        is_contiguous = True

    beyond_cap = ""
    if any(tensor.dtype != result.dtype for tensor in tensors):
        beyond_cap = (
            "When the inputs have different dtypes, PyTorch's `cat` copies each tensor separately."
        )
    elif not is_contiguous:
        beyond_cap = (
            "For non-contiguous inputs, PyTorch launches 2 blocks per SM regardless of the grid "
            "cap."
        )

    dtype = str(result.dtype).removeprefix("torch.")
    element_bytes = result.element_size()
    alignment = math.gcd(MAX_ALIGNMENT, *map(address_on_gpu, non_empty))
    return {
        "shapes": [list(tensor.shape) for tensor in tensors],
        "dtype": dtype if dtype in SUPPORTED_DTYPES else DTYPE_BY_SIZE[element_bytes],
        "alignment": max(alignment, element_bytes),
        "settings": {"dim": dim},
        "beyond_cap": beyond_cap,
    }


def address_on_gpu(tensor: Any) -> Any:
    """Return a tensor's address, for working out its alignment.

    A CPU tensor is treated as it would be on a GPU, at its offset from an aligned allocation.
    """
    if tensor.is_cuda:
        return tensor.data_ptr()
    return tensor.storage_offset() * tensor.element_size()


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1].endswith(".py") or not Path(sys.argv[2]).exists():
        sys.exit("Usage: python record_cats.py MIX.json PROGRAM.py [its arguments]")
    with Recorder(sys.argv[1]):
        # The program sees the same arguments and import path as when it is run directly.
        sys.argv = sys.argv[2:]
        sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
        runpy.run_path(sys.argv[0], run_name="__main__")
