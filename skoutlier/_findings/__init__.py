"""What is wrong with a value, a row or a batch: as data, and then as a sentence."""
