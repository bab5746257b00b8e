"""Learning from a few labels, on top of any detector."""
