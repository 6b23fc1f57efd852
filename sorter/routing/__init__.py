"""Which lane an identified item should take."""
