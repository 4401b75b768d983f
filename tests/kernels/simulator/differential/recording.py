"""The recording of a GPU's answers, which lets the differential tests run without one.

To record them again, on a GPU of compute capability 9.0 or later:

    python -m tests.kernels.simulator.differential.recording

The file is xz-compressed. It holds one line of JSON, which lists each answer's name and size, and
then the answers' bytes in that order.
"""

import io
import json
import lzma
from functools import cache
from pathlib import Path

from tests.kernels.simulator.differential.instructions import (
    RECORDED_RANDOM_CASES,
    run_instructions_on_gpu,
)
from tests.kernels.simulator.differential.launches import SOURCE_FILES, run_kernels_on_gpu

RECORDING = Path(__file__).with_name("gpu_answers.xz")
RECORD_COMMAND = "python -m tests.kernels.simulator.differential.recording"


@cache
def recorded_answers():
    """Return {"instructions" or a source file's name: {instruction or kernel name: bytes}}."""
    stream = io.BytesIO(lzma.decompress(RECORDING.read_bytes()))
    header = json.loads(stream.readline())
    return {
        section: {name: stream.read(size) for name, size in sizes.items()}
        for section, sizes in header["sizes"].items()
    }


def record():
    import cupy

    sections = {"instructions": run_instructions_on_gpu(RECORDED_RANDOM_CASES)}
    sections |= {file_name: run_kernels_on_gpu(file_name) for file_name in SOURCE_FILES}
    header = {
        "gpu": cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(),
        "driver": cupy.cuda.runtime.driverGetVersion(),
        "sizes": {
            section: {name: len(answer) for name, answer in answers.items()}
            for section, answers in sections.items()
        },
    }
    content = b"".join(answer for answers in sections.values() for answer in answers.values())
    RECORDING.write_bytes(lzma.compress(json.dumps(header).encode() + b"\n" + content))
    print(f"Wrote {RECORDING.stat().st_size:,} bytes to {RECORDING}.")


if __name__ == "__main__":
    record()
