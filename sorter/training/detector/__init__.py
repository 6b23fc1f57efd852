"""Makes the item detector from generated pictures alone. Nothing here is shared with the simulator."""
