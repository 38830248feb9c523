"""Convolution, in a plain algorithm and several fast ones. A fast one has `forward`, `transpose` and `correlation`."""
