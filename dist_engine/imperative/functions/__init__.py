"""Tensor functions with PaddlePaddle's signatures. They settle dtypes and arguments, then call operators."""
