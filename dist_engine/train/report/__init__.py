"""What a run shows of itself: the summary of its model, report.html, and its copies in TensorBoard and MLflow."""
