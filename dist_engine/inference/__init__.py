"""Using a saved run: evaluate, predict, generate and export."""
