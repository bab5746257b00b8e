"""To go with its last users."""
