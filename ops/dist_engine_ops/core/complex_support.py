"""The operators that take complex tensors. The tracer refuses every other by name.

The gradient of a complex number is the loss's slope along its real part, plus `1j` times that along its imaginary part.
"""

# Their gradient rules multiply by a derivative, which must be conjugated. The engine does so from outside the rule.
# `triangular_solve` is left out since `cholesky_solve`, which is made of it, would need a conjugate.
HOLOMORPHIC = frozenset(
    """
    multiply divide power exp expm1 log log1p log2 log10 sqrt rsqrt reduce_prod cumprod
    sin cos tan asin acos atan sinh cosh tanh asinh atanh
    matmul contract linear solve inverse
    """.split()  # noqa: SIM905 (a list would take a line for each name)
)

# These are linear with real coefficients, have no gradient, or have rules that are written for complex numbers.
TAKES_COMPLEX = HOLOMORPHIC | frozenset(
    """
    add subtract negative where cast clone reduce_sum reduce_mean cumsum
    reshape flatten squeeze unsqueeze transpose broadcast_to expand expand_as concat split split_evenly split_axis
    unbind stack flip roll triangle tile repeat_interleave pad
    get_item set_item scatter_items surviving_writes take_along_axis put_along_axis main_diagonal diagonal_view
    segment_sum neighbour_sum
    equal not_equal equal_all isclose isnan isinf isfinite reduce_all reduce_any nonzero
    full_like filled_after count_elements shape_of
    absolute angle conjugate as_real fft ifft irfft
    """.split()  # noqa: SIM905
)
