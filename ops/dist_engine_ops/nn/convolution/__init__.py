"""Convolution, in three algorithms: plain, direct and Winograd's."""
