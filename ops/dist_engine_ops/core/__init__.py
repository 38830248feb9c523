"""What an operator is, and what all kernels share."""
