"""The realistic kernels on which the estimates of users' kernels are tested.

They were written without reference to the model, after its formulas were fixed, and no constant is
fitted to them. If you change a formula because of one of them, replace the set with new kernels.
"""

from gridstride.explore.model.microbenchmarks import KERNELS_FOLDER, BenchmarkKernel
from gridstride.explore.workloads.kernel_file import read_description_file
from gridstride.kernels.planning.knobs import Knobs


def held_out_kernels() -> list[BenchmarkKernel]:
    """Return every test kernel, with a configuration for each block size in its sweep."""
    kernels = []
    for path in sorted((KERNELS_FOLDER / "held_out").glob("*.toml")):
        description = read_description_file(path)
        configs: list[Knobs] = [{"block": int(block)} for block in description.sweep["block"]]
        kernels.append(BenchmarkKernel(path.stem, description, configs))
    return kernels
