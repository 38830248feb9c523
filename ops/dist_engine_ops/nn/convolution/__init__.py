"""Convolution, in four algorithms: plain, direct, depthwise and Winograd's."""
