"""One-sentence definitions of the CUDA terms that the pages use."""

import re

TERMS = {
    "block": "A block is a group of threads that runs on one SM. All the blocks form the grid.",
    "SM": "An SM (streaming multiprocessor) is one of the GPU's processors, which runs blocks.",
    "warp": "A warp is a group of 32 threads that execute each instruction together.",
    "wave": "A wave is the set of blocks that all the SMs can run at once.",
    "sector": "A sector is a 32-byte piece of memory, which is the least that the GPU transfers.",
    "occupancy": (
        "Occupancy is the share of an SM's thread slots that a launch can fill. An SM (streaming "
        "multiprocessor) is one of the GPU's processors."
    ),
    "grid cap": "A grid cap limits the blocks along grid.x. A cap of 4/sm allows 4 per SM.",
    "grid-stride loop": "A grid-stride loop lets a grid of any size cover all the elements.",
    "grid.y and grid.z": "grid.y and grid.z are the grid's second and third axes, in blocks.",
    "plane": "A plane is one channel of one item in a batch.",
    "grain": "The grain is the number of elements that each thread is given.",
    "read-only cache": "The read-only cache holds data that a kernel promises not to overwrite.",
}
_JARGON = ("grid cap", "SM", "warp", "wave", "sector", "occupancy", "grain")


def definitions_for(text: str) -> list[str]:
    """Return the definitions of the less familiar terms that a text uses."""
    return [TERMS[term] for term in _JARGON if re.search(rf"\b{term}s?\b", text, re.IGNORECASE)]
