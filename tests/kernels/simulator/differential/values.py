"""Seeded inputs for the differential tests: edge values, and random ones.

A kind is a PTX type such as "f32" or "b16". Values are returned as their bits, in uint64.
Randomness comes from `RandomState`, whose streams do not change between NumPy versions.
"""

import zlib
from functools import cache

import numpy as np

# The widths of each float format's exponent and fraction.
FLOAT_FIELDS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
# About this many cases combine each source's first edge values in every way.
COMBINATIONS = 1000


def width_of(kind):
    return 1 + sum(FLOAT_FIELDS[kind]) if kind in FLOAT_FIELDS else int(kind[1:])


def float_bits(kind, values):
    """Return the bits of numbers in a float format."""
    with np.errstate(all="ignore"):
        if kind == "bf16":
            return float_bits("f32", values) >> 16
        size = width_of(kind) // 8
        return np.asarray(values, float).astype(f"f{size}").view(f"u{size}").astype(np.uint64)


def float_values(kind, bits):
    """Return the numbers that bits in a float format stand for, as float64."""
    with np.errstate(all="ignore"):
        if kind == "bf16":
            return float_values("f32", bits.astype(np.uint64) << 16)
        size = width_of(kind) // 8
        return bits.astype(f"u{size}").view(f"f{size}").astype(float)


def _integer_edges(width):
    top = 1 << (width - 1)
    values = [0, 1, -1, top, top - 1, 7, 32, 31, 0x9E3779B97F4A7C15, -7, 2, 8, 16, 33, 63, 64]
    values += [3, 15, 24, 255, 256, 257, top + 1, -2, 0x80FF7F0180FF7F01, 0x5555555555555555]
    for power in (7, 8, 11, 15, 16, 23, 24, 25, 31, 32, 53, 54, 62):
        values += [sign * (2**power + step) for sign in (1, -1) for step in (-1, 0, 1, 3)]
    # These round differently if they are converted through a wider float first.
    values += [2**30 + 2**22 + 1, 2**62 + 2**38 + 1, 2**63 + 2**39 + 1, 2**62 + 2**54 + 1]
    values += [65504, 65519, 65520]
    return [value % (1 << width) for value in values]


def _float_edges(kind):
    exponent_bits, fraction_bits = FLOAT_FIELDS[kind]
    sign = 1 << (exponent_bits + fraction_bits)
    normal = 1 << fraction_bits
    infinity = sign - normal
    one = (infinity >> 1) & infinity
    quiet_nan = infinity + normal // 2 + 5
    signalling_nan = sign + infinity + 3
    first = [0, sign, one, sign + one + 1, infinity, quiet_nan, normal, sign + 1, infinity - 1]
    first += [signalling_nan, one - 1, sign + infinity, sign + one, normal - 1]
    magnitudes = [1, 3, normal - 1, normal, normal + 1, one + 1, one - 1, one - 2, infinity - 1]
    magnitudes += [2 * normal - 1]
    numbers = [0.5, 3, 2.0 ** -(fraction_bits + 1), 1.5, 2, 2.5, 0.1, np.pi, 100, 126.5, 140]
    bits = [*first, *magnitudes, *float_bits(kind, numbers).tolist()]
    bits += [value ^ sign for value in bits] + [sign - 1, 2 * sign - 1]
    # The limits and the ties of every type that a float can be converted to, with their neighbours.
    limits = [2.0**power for power in (7, 8, 15, 16, 31, 32, 63, 64, 126, 127, 128)]
    limits += [2.0**-power for power in (10, 14, 17, 24, 25, 126, 134, 149, 150)]
    limits += [1 + odd * 2.0**-power for power in (3, 4, 8, 11, 24) for odd in (1, 3)]
    limits += [127.5, 255.5, 448, 464, 61440, 65504, 65520, 2.0**128 - 2.0**119]
    limits += [2.0**128 - 2.0**103, 2.0**-126 - 2.0**-150, 2.0**-126 - 2.0**-151]
    for limit in float_bits(kind, limits).tolist():
        bits += [(limit + step + flip) % (2 * sign) for step in (0, 1, -1) for flip in (0, sign)]
    return bits


@cache
def edge_values(kind):
    """Return a kind's edge values, with the most important first."""
    if kind.endswith("x2"):
        halves = edge_values(kind.removesuffix("x2"))
        return halves | (np.roll(halves, -3) << 16)
    edges = _float_edges(kind) if kind in FLOAT_FIELDS else _integer_edges(width_of(kind))
    return np.array(list(dict.fromkeys(edges)), np.uint64)


def random_values(kind, count, random):
    """Return a mixture of arbitrary bits and values of an everyday size."""
    if kind.endswith("x2"):
        low, high = (random_values(kind.removesuffix("x2"), count, random) for _ in range(2))
        return low | (high << 16)
    width = width_of(kind)
    arbitrary = random.randint(0, 1 << width, count, np.uint64)
    if kind in FLOAT_FIELDS:
        scales = np.ldexp(1.0, random.randint(-3, 6, count))
        everyday = float_bits(kind, random.uniform(-1, 1, count) * scales)
    else:
        everyday = arbitrary >> random.randint(0, width, count, np.uint64)
    return np.where(random.randint(0, 3, count) == 0, arbitrary, everyday)


def _multiply_add_traps(kind, count, random):
    """Return sources for which a * b + c is wrong if it is rounded twice, or nearly cancels."""
    exponent_bits, fraction_bits = FLOAT_FIELDS[kind]
    lowest_exponent = 2 - 2 ** (exponent_bits - 1)
    epsilon = 2.0**-fraction_bits
    # The product is 1 - (steps * epsilon)**2 times half or all of the addend's last place.
    steps = random.randint(1, 4, count)
    exponents = random.choice([0, 9, lowest_exponent, lowest_exponent + 1], count)
    last_place = exponents - fraction_bits - random.randint(0, 2, count)
    a = np.ldexp(1 + steps * epsilon, last_place // 2) * random.choice([-1, 1], count)
    b = np.ldexp(1 - steps * epsilon, last_place - last_place // 2)
    c = np.ldexp(random.uniform(0.5, 2, count), exponents) * random.choice([-1, 1], count)
    near_ties = np.stack([float_bits(kind, source) for source in (a, b, c)])
    factors = [random_values(kind, count, random) for _ in range(2)]
    with np.errstate(all="ignore"):
        product = np.nan_to_num(float_values(kind, factors[0]) * float_values(kind, factors[1]))
    return np.hstack([near_ties, np.stack([*factors, float_bits(kind, -product)])])


def seeded_random(*names):
    return np.random.RandomState(zlib.crc32(" ".join(names).encode()))


@cache
def source_values(kinds, random_count):
    """Return the cases for an instruction with sources of these kinds, as one row per source."""
    random = seeded_random(*kinds)
    edges = [edge_values(kind) for kind in kinds]
    non_predicates = len(kinds) - kinds.count("b1")
    per_source = round(COMBINATIONS ** (1 / max(non_predicates, 1)))
    grids = np.meshgrid(*(values[:per_source] for values in edges), indexing="ij")
    cases = [
        np.stack([grid.ravel() for grid in grids]),
        np.stack([random.choice(values, random_count) for values in edges]),
        np.stack([random_values(kind, random_count, random) for kind in kinds]),
    ]
    if len(kinds) == 3 and len(set(kinds)) == 1 and kinds[0] in FLOAT_FIELDS:
        cases.append(_multiply_add_traps(kinds[0], random_count, random))
    return np.hstack(cases)
