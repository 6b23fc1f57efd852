"""The bounds of the self-checks. docs/self-checks.md explains them."""

from typing import Final

# The encoder's scale, as shares
SCALE_NOISE: Final = 0.0015  # the picture measures it this exactly
SCALE_STEP: Final = 0.0002  # a smaller change is not worth working out the gates again
FOLLOW_MM: Final = 20  # at the furthest gate; wear comes in smaller steps than this
FOLLOW_SHARE: Final = 0.05  # of each new reading
SCALE_WARNING: Final = 0.005
MOST_SCALE_ERROR: Final = 0.02
MOST_COVER_MM: Final = 100  # by which a stroke is made longer, to be right whether encoder or picture is

# The camera's delay
DELAY_WARNING_MS: Final = 20
SHIFT_FAULT_AFTER_S: Final = 1.0  # a shorter spell only costs the cartons in view

# Gate times
SLOW_WARNING: Final = 1.25  # times the setting
SLOWEST: Final = 2.0  # the way out is not timed, so it is not guessed from a return that is slower than this
TRIAL_STROKE_EVERY: Final = 20  # of the cartons for such a gate gets a stroke, so that it is timed again
TIMING_NOISE_MS: Final = 10

# The photo-eye before a gate
EYE_SAMPLES: Final = 7  # the median leaves out cartons that slipped
FEWEST_EYE_SAMPLES: Final = 3
EYE_LATE_VIEWS: Final = 0.03  # an outline errs outward, so a true front comes up to this much later
EYE_REACH_MM: Final = 350  # a front that is further from every item's is none of them
GATE_WARNING_MM: Final = 25
MOST_GATE_SHIFT_MM: Final = 60

# The photo-eye at the end of the belt
END_SLACK_MM: Final = 60  # an item may be this far from its place
END_SLACK_SHARE: Final = 0.003  # and this share of its way
LEAST_STRAY_MM: Final = 30  # what blocks the eye for less is a flap or a speck
SLIDES_MM: Final = 1500  # how far from a stray carton the records are in doubt
TEST_RUN_EVERY: Final = 100  # sorted cartons with no reject between them

STUCK_KNOWN_MS: Final = 100  # after its return time, by when a gate that has stuck out has stopped the line
RECALL_SLACK_MM: Final = 100
