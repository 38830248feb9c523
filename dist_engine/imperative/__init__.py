"""The imperative engine: variables, the tracer that links them into a graph, and the backward pass over it."""
