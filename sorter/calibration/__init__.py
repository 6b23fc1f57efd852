"""Commissioning: measures a line, and checks a station against it."""
