"""The operators that take complex tensors. The tracer refuses every other by name.

The gradient of a complex number is the loss's slope along its real part, plus `1j` times that along its imaginary part.
"""

# Their gradient rules multiply by a derivative, which must be conjugated. The engine does so from outside the rule.
HOLOMORPHIC = frozenset(
    """
    multiply divide power exp expm1 log log1p sqrt rsqrt sin cos tanh
    matmul contract reduce_prod
    """.split()  # noqa: SIM905 (a list would take a line for each name)
)

# These are linear with real coefficients, have no gradient, or have rules that are written for complex numbers.
TAKES_COMPLEX = HOLOMORPHIC | frozenset(
    """
    add subtract negative where cast clone reduce_sum reduce_mean cumsum
    reshape flatten squeeze unsqueeze transpose broadcast_to expand expand_as concat split split_evenly split_axis
    flip roll triangle tile repeat_interleave pad
    get_item set_item scatter_items surviving_writes take_along_axis main_diagonal
    equal not_equal equal_all isclose isnan isinf isfinite reduce_all reduce_any nonzero
    full_like filled_after count_elements
    absolute angle conjugate as_real fft ifft irfft
    """.split()  # noqa: SIM905
)
