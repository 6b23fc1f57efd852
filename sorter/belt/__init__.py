"""Where the belt is."""
