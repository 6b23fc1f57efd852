"""The operator's page and the one HTTP API into the running service."""
