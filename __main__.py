"""The `gridstride` command."""

import sys

from gridstride.explore.measure.worker.starting import collect_seldom, start_early


def main() -> None:
    start_early(sys.argv[1:])
    collect_seldom()
    from gridstride import cli

    # Answers hold µ and ≈, which an ASCII locale or a pipe on Windows would refuse.
    sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    cli.main(prog_name="gridstride")


if __name__ == "__main__":
    main()
