"""How far llama.cpp's quantiser moves the values of each type. `python -m benchmarks.grids` measures it."""

from innerproduct.formats.protocol import FLOAT16_STEP, Grid

# The largest max|b − a| / max|a| in one block without an importance matrix, with a margin. That is widest for the
# types that search for their scale, and may clip, and it allows for a cast to bfloat16 on the way.
# The smallest types cannot be made without a matrix, so theirs is what most blocks stay under.
BOUNDS = {
    **{"Q8_0": 0.009, "Q5_0": 0.08, "Q5_1": 0.045, "Q4_0": 0.16, "Q4_1": 0.09, "IQ4_NL": 0.2, "IQ4_XS": 0.2},
    **{"Q6_K": 0.05, "Q5_K": 0.1, "Q4_K": 0.2, "Q3_K": 0.38, "Q2_K": 0.6},
    **{"IQ3_S": 0.55, "IQ3_XXS": 0.75, "IQ2_S": 0.75, "IQ2_XS": 0.75, "IQ2_XXS": 0.8, "IQ1_M": 0.9, "IQ1_S": 0.9},
    **{"TQ1_0": 0.6, "TQ2_0": 0.6, "MXFP4": 0.35, "NVFP4": 0.45},
}
NEEDS_IMATRIX = ("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS")
IGNORES_IMATRIX = ("Q8_0", "TQ1_0", "TQ2_0", "MXFP4", "NVFP4")
# With an importance matrix, a large weight whose input is always small may be given up.
WITH_IMATRIX, WITH_IMATRIX_UNDER_4_BITS = 0.98, 1.6
FP8_STEP = 2**-9  # NVFP4's scales are 8-bit floats


def grid_of(kind: str, block: int, imatrix: bool) -> Grid:
    """A type that is newer than this table has the bound 0, and so no comparison passes it."""
    bits = {"TQ1_0": 1.6, "IQ1_S": 1.5, "IQ1_M": 1.5}.get(kind) or int(next(filter(str.isdigit, kind)))
    bound = usual = BOUNDS.get(kind, 0.0)
    if usual and kind not in IGNORES_IMATRIX and (imatrix or kind in NEEDS_IMATRIX):
        bound = WITH_IMATRIX if bits >= 4 else WITH_IMATRIX_UNDER_4_BITS
    # In a block of 256, the float16 factor multiplies a whole number of up to 7 bits before it multiplies a code.
    floor = 2**bits * (FP8_STEP / 4 if kind == "NVFP4" else FLOAT16_STEP * (64 if block == 256 else 1))
    return Grid(bits, (1, block), bound, usual, floor, compensated=kind.startswith(("IQ1", "IQ2", "IQ3", "TQ")))
