"""What the station keeps in its state directory: records, pictures and black boxes."""
