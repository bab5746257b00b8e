"""A detector that goes on learning from the rows that it scores."""
