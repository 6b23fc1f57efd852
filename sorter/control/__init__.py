"""From named cartons to gate commands."""
