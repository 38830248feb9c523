"""What a run shows of itself: the summary of its model, report.html and TensorBoard's event files."""
