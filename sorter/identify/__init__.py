"""What each item is: a product's name, or the reason why there is none."""
