"""The simulated line. It is the station's judge, so it shares no logic with it."""
