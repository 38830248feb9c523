"""The cost of elementwise work."""

EXPONENTIAL = 4  # An element's work in a loop that takes one, against a loop that only moves it.
