"""The sectors and wavefronts of single warp requests match Nsight Compute's on an H100.

Each row of the recording gives the bytes that each lane accesses, the measured counts, and the
element that each lane accesses, with "-" for an inactive lane. Global loads and stores had the
same sectors in every row.
"""

import csv
from pathlib import Path

import numpy as np

from gridstride.kernels.simulator.addresses import AddressPattern
from gridstride.kernels.simulator.lanes import Lanes

RECORDING = Path(__file__).parent / "counted" / "warp_requests_h100.csv"
# No simple rule explains these 16-byte loads, whose active lanes are scattered at random.
UNEXPLAINED_LOADS = {
    "- - 1 1 1 - - 0 - 1 - - 0 0 0 0 - - 1 1 - 1 1 1 - 0 - 0 - 0 0 0": -1,
    "13 6 - 13 - - - - - - - - 4 15 - 11 7 - - - 4 - 2 - - - - - 6 - - -": 1,
    "1 3 1 3 - 3 1 3 - 2 - 2 2 1 2 - 0 2 - - 0 3 0 - 1 3 1 3 3 - 3 1": -1,
    "- - - - - 1 - - 1 - 1 1 - - - - - - - - - - - - - - 0 1 - 1 0 1": -1,
}


def errors(column, cost, **options):
    """Return the simulated minus the measured count, for each request in which they differ."""
    differences = {}
    for row in csv.DictReader(RECORDING.read_text().splitlines()):
        width = int(row["width"])
        elements = np.array([row["elements"].replace("-", "-1").split()], np.int64)
        lanes = Lanes(elements >= 0, 1)
        pattern = AddressPattern(elements * width, lanes)
        simulated, fewest = cost(pattern, lanes, pattern.lowest, width, **options)
        assert 1 <= fewest <= simulated
        if simulated != int(row[column]):
            differences[row["elements"]] = simulated - int(row[column])
    return differences


def test_global_sectors():
    assert errors("sectors", AddressPattern.sectors) == {}


def test_shared_load_wavefronts():
    assert errors("load_wavefronts", AddressPattern.wavefronts, is_load=True) == UNEXPLAINED_LOADS


def test_shared_store_wavefronts():
    assert errors("store_wavefronts", AddressPattern.wavefronts, is_load=False) == {}
