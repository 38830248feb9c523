"""The shapes that suit the processor which Numba compiles for."""

from numba.core.registry import cpu_target

_, _, _features = cpu_target.target_context.codegen().magic_tuple()
AVX512 = "+avx512f" in _features.split(",")
BFLOAT16 = "+avx512bf16" in _features.split(",")

LANES = 16 if AVX512 else 8  # One register of float32, or two of NEON's.
# A product keeps a tile of sums in registers: 12 of AVX2's 16, 16 of AVX-512's 32, or 24 of NEON's 32.
TILE_ROWS, PANEL_BYTES = (8, 128) if AVX512 else (6, 64)
