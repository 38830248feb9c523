"""Every operator's forward and backward pass beside PyTorch's, on one thread."""
