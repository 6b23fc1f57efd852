"""Measuring a model on photos that it was not taught."""
