"""The processor that Numba compiles for, and the shapes that suit it."""

from dist_engine_ops.loops.notices import warn_of_numba


def find_target() -> tuple[str, str, str] | None:
    """Its architecture, model and features. Numba has no public name for them."""
    try:
        from numba.core.registry import cpu_target

        architecture, model, features = cpu_target.target_context.codegen().magic_tuple()
    except Exception as error:
        warn_of_numba("the processor is unknown, so every run compiles its kernels, and none for AVX-512", error)
        return None
    return architecture, model, features


TARGET = find_target()
_features = TARGET[2].split(",") if TARGET else []
AVX2 = "+avx2" in _features
AVX512 = "+avx512f" in _features
BFLOAT16 = "+avx512bf16" in _features

LANES = 16 if AVX512 else 8  # One register of float32, or two of NEON's.
# A product keeps a tile of sums in registers: 12 of AVX2's 16, 16 of AVX-512's 32, or 24 of NEON's 32.
# On AVX-512, 12 rows spill their addresses, and 4 vectors waste lanes on narrow layers and are no faster on wide ones.
TILE_ROWS, PANEL_BYTES = (8, 128) if AVX512 else (6, 64)
