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
BRAKING_MM_S2: Final = 5000  # as hard as cartons stay in their places
JUMP_MM: Final = 10  # a reading may be off by this distance and not be a jump
JUMP_S: Final = 0.01  # and by this much travel
RUN_BACK_MM: Final = 20  # behind its furthest place; as in the PLC

# The encoder against the picture
STEP_VIEWS: Final = 0.25  # between two frames that are compared at a steady speed; they still share much belt
SHORT_STEP_VIEWS: Final = 0.09  # until grain is found; both frames then show the same ends of items
LEAST_STEP_VIEWS: Final = 0.07  # over less, the scuffs on rollers pass for grain
LEAST_RATIO: Final = 0.45  # of the picture's travel to the encoder's; less is those scuffs, come round again
CLEAR_PROMINENCE: Final = 7  # of the grain's match over chance, in standard deviations
RIVAL_SHARE: Final = 0.6  # of that match; the next best must have less
STANDING_SHARE: Final = 0.2  # of the match at no shift counts as a rival: only a carton may have moved
STEP_NOISE_VIEWS: Final = 0.012  # a step is measured this exactly
CHAIN_NOISE_VIEWS: Final = 0.004  # and so is a chain of them, as a rule
GRAIN_RUN_STEPS: Final = 5  # in a row that agree with each other show that the belt has grain
GRAIN_RECORD_STEPS: Final = 60
GRAIN_RECORD_SHARE: Final = 0.35  # of those must have agreed too
GRAIN_MEMORY_STEPS: Final = 12
GRAIN_MISSES: Final = 5  # among those; with more, it has none after all
END_SLACK_CELLS: Final = 1.5  # an item's end is found this exactly
STILL_IN_VIEWS: Final = 0.45  # an item whose back has not passed this must still be seen
MISMATCH_VIEWS: Final = 0.02  # picture and encoder may differ by this distance
MISMATCH_S: Final = 0.01  # and by this much travel
SLIP_STEPS: Final = 8  # over which the difference is added up
SCALE_STEPS: Final = 32
SCALE_KNOWN_VIEWS: Final = 0.8
STEADY_SHARE: Final = 0.05  # a smaller change of speed is none
EVEN_OVER_S: Final = 0.2  # over less, the time of an I/O module's count is too vague for that
BUNCHED_SHARE: Final = 0.3  # of the usual time between frames
OUT_OF_TURN_S: Final = 0.015  # a frame's interval differs this much from the last
JITTER_FRAMES: Final = 48
MOST_JITTER_S: Final = 0.04
AWAY_S: Final = 0.6  # between two frames
KNOCK_KNOWN_S: Final = 2.0  # by then, a knock to the camera has been told from a change in its delay

# The camera's delay
LONGEST_DELAY_S: Final = 0.7
EARLIEST_STAMP_S: Final = 0.06  # no stamp is early, but the fit needs room on both sides of 0
SETTLED_S: Final = 1.0  # after a change of speed, even the latest frames show the new one
LONGEST_SHIFT_S: Final = 4.0  # frames that stay later or earlier for longer stop the line
EPISODE_S: Final = 4.0  # a speed that never settles is judged this often
LONGEST_EPISODE_S: Final = 20.0
TRIAL_SCALES: Final = (0.96, 0.97, 0.98, 0.99, 1.0, 1.01, 1.02, 1.03, 1.04)  # while the scale is not known
FIT_NOISE_VIEWS: Final = 0.003  # a delay that fits worse by less is as plausible
ITEM_FIT_NOISE_VIEWS: Final = 0.01  # the same by items, of which one end may be poor
EXACT_DELAY_VIEWS: Final = 0.015  # of travel at the top speed; a vaguer fit widens the gaps
VAGUE_DELAY_VIEWS: Final = 0.06  # and one that is vaguer than this measures nothing
SAME_DELAY_VIEWS: Final = 0.012  # a measured delay that differs by less travel leaves the old one in use
