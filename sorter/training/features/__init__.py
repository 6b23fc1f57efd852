"""Trains the convolutions that quick teaching uses, on generated packaging alone."""
