"""The slow patterns that both the simulator and a profiler's hardware counters can reveal.

The simulator's findings and the audit share these names, thresholds and pieces of advice.
"""

PATTERN_TITLES = {
    "uncoalesced": "uncoalesced memory accesses",
    "bank_conflicts": "shared-memory bank conflicts",
    "divergence": "divergent branches",
    "atomic_contention": "contended atomics",
    "local_memory": "arrays or spills in local memory",
}

# A misaligned array costs one sector more for each request, which is not worth a finding.
MIN_SECTOR_RATIO = 1.7
MIN_WAVEFRONT_RATIO = 1.7
MAX_ACTIVE_LANES = 20

COALESCING_ADVICE = (
    "Change the index or the layout of {array}, so that neighbouring threads use neighbouring "
    "elements."
)
PADDING_ADVICE = "Add one element of padding to each row, as in [32][33]."
BRANCH_ADVICE = (
    "Assign the work so that neighbouring threads take the same side of the branch. For example, "
    "test `t < n / 2` instead of `t % 2 == 0`."
)
COMBINING_ADVICE = (
    "Combine each block's values first, with shuffles or in shared memory, and let one thread of "
    "the block do the atomic."
)
SPILL_ADVICE = "Keep fewer values live at once, or loosen __launch_bounds__ or --maxrregcount."
LOCAL_ARRAY_ADVICE = (
    "Give the loops over the array constant bounds and unroll them, so that every index is a "
    "constant. If the index depends on the data, keep the array in shared memory, with threadIdx.x "
    "as its last index."
)
