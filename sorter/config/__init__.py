"""Settings, and how their files are read."""
