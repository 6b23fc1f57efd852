"""The station run against the simulator or a recording, and scored."""
