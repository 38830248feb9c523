"""State that objects of the user's keep in plain attributes, and that checkpoints must hold all the same."""
