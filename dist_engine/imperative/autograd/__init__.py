"""What users add to the graph: their own operators and layers, recomputation, and gradient checks."""
