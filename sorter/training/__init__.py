"""Teaching a model from photos. The only part of the package that needs torch."""
