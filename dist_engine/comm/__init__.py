"""Moving arrays between workers. This package knows nothing of tensors or gradients."""
