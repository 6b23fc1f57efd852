"""From pixels to named cartons."""
