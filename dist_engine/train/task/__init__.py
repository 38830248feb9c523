"""What is trained: the model, loss and metrics that a config describes, and their evaluation."""
