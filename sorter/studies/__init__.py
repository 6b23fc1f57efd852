"""The three papers' experiments, and their feature maps."""
