"""How closely the simulator must match a GPU: bit for bit, unless an instruction is approximate."""

import numpy as np

from tests.kernels.simulator.differential.values import float_values, width_of

# The most that an approximate f32 instruction may differ: (units in the last place, absolute).
# These follow the PTX manual's limits. NumPy's own `exp2` and `log2` may add one more unit.
F32_TOLERANCES = {
    "rcp": (1, 0),
    "sqrt": (1, 0),
    "rsqrt": (2, 0),
    "div": (2, 1.001 * 2.0**-126),  # with `.ftz`, zero is next to the smallest normal number
    "ex2": (3, 0),
    "lg2": (3, 2.0**-22),
    "sin": (0, 2.0**-20.5),
    "cos": (0, 2.0**-20.5),
    "tanh": (2**12, 0),
}


def tolerance_of(form):
    """Return an approximate form's tolerance, or None if it must match bit for bit."""
    if not (form.has("approx") or form.has("full")):
        return None
    if form.type == "f32":
        return F32_TOLERANCES[form.name]
    if form.type == "f64":
        # With `.ftz`, only the upper 32 bits are computed.
        return (2**32, 0) if form.has("ftz") else (2, 0)
    return (1, 0)


def ulp_distance(kind, first, second):
    """Return how many steps apart two arrays of a float format's bits are."""
    sign = np.uint64(1 << (width_of(kind) - 1))
    ranks = [np.where(bits & sign, sign - (bits ^ sign), sign + bits) for bits in (first, second)]
    return np.maximum(*ranks) - np.minimum(*ranks)


def are_close(kind, simulated, measured, ulps, absolute=0):
    """Return where two arrays of bits are both NaN, or are numbers within either limit."""
    if kind.endswith("x2"):
        half = kind.removesuffix("x2")
        low = are_close(half, simulated & 0xFFFF, measured & 0xFFFF, ulps, absolute)
        return low & are_close(half, simulated >> 16, measured >> 16, ulps, absolute)
    first = float_values(kind, simulated)
    second = float_values(kind, measured)
    is_near = ulp_distance(kind, simulated, measured) <= ulps
    with np.errstate(all="ignore"):
        is_near |= abs(first - second) <= absolute
    return np.where(np.isnan(first) | np.isnan(second), np.isnan(first) & np.isnan(second), is_near)
