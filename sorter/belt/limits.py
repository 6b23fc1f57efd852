"""The thresholds of `belt`. A length in views is a share of the belt that the camera sees."""

from typing import Final

# Placing a frame
FRAME_AHEAD_S: Final = 0.05  # a frame that is further past the newest reading waits for the next one
RESTING_AHEAD_S: Final = 0.1  # the same on an empty belt, when readings are few
MOST_WAITING_FRAMES: Final = 16
LONGEST_BLIND_S: Final = 1.0  # after a longer gap between frames, the grain may have come round to match again

# An encoder that stands while the picture moves
STILL_VIEWS: Final = 0.002  # less travel between two checks is a belt that stands
CHECK_EVERY_S: Final = 0.1
CHECK_EVERY_VIEWS: Final = 0.1  # at the speed that the belt last had
MOST_UNCOUNTED_VIEWS: Final = 0.15  # picture travel that the encoder has missed, before it is a fault
PUSHED_WEIGHT: Final = 0.12  # once the belt was seen to stand, what moves may be a carton in someone's hand
STANDS_AFTER_CHECKS: Final = 3

# Travel from the picture
LONGEST_GRAIN_STEP_VIEWS: Final = 0.25  # from one frame to the next
LEAST_GRAIN_SHARE: Final = 0.02  # of the view must show bare belt
LEAST_PROMINENCE: Final = 7  # of the grain's best match over chance, in standard deviations
CHANGED_LEVELS: Final = 8  # more than noise
LEAST_CHANGED_CELLS: Final = 12  # the smallest item
LEAST_MATCH: Final = 0.35  # a correlation; with less, what changed did not ride along the belt

# The encoder
LONGEST_GAP_S: Final = 0.25  # between two readings; a belt at 3 m/s² strays 23 mm from a straight line over this
SPEED_OVER_S: Final = 0.04  # over less, one count more or less is a large change of speed
CLOCK_DRIFT_SHARE: Final = 1e-3  # how much slower than ours the PLC's clock may run
FASTEST_MM_S: Final = 25_000  # no belt is faster
HARDEST_MM_S2: Final = 15_000  # or brakes harder
JUMP_MM: Final = 10  # a reading may be off by this distance and not be a jump
JUMP_S: Final = 0.01  # and by this much travel
