"""The entry point of the `gridstride` command and of `python -m gridstride`."""

import atexit
import gc
import sys

from gridstride import _why_unsupported
from gridstride.explore.execution.worker.starting import reduce_garbage_collection, start_early


def main() -> None:
    """Run the command line. A worker is started first, so that it loads during the imports."""
    if reason := _why_unsupported():
        print(f"Error: {reason}", file=sys.stderr)
        sys.exit(2)  # This is the exit status for any device that cannot be used.
    start_early(sys.argv[1:])
    reduce_garbage_collection()
    atexit.register(gc.freeze)  # Otherwise Python scans every object at exit, which takes 0.1 s.
    from gridstride import cli

    # The output contains µ and ≈, which cannot be encoded in an ASCII locale.
    sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    cli.main(prog_name="gridstride")


if __name__ == "__main__":
    main()
