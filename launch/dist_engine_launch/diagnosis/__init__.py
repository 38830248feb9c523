"""What is behind `dist-engine doctor` and `dist-engine verify`."""
