"""The thresholds of `identify`."""

from typing import Final

# Naming
LEAST_LEAD_LOG_ODDS: Final = 2.0  # of the likeliest product over the next; with less, it could be either
HOPELESS_LOG_ODDS: Final = 4.0  # this far below the threshold, the template cannot save a crop
MOST_FACES_TRIED: Final = 3  # of one product, the likeliest first
CLEAR_LOG_ODDS: Final = 3.0  # above every threshold, one crop is enough: two crops of a face differ by less
CLEAR_SHARE: Final = 0.4  # of the damage that is allowed; the same
EASY_SHARE: Final = 0.7  # of the damage that is allowed, for a crop that had to be restored
PAIR_ASPECT: Final = 2.7  # an unknown outline that is longer may be two cartons of unequal length

# Aligning
GOOD_FIT_CORRELATION: Final = 0.8  # no other pose is then worth trying
MISSED_SHARE: Final = 0.22  # of a side: about how far off an outline is, where print has the colour of belt or shadow

# Templates
AREA_WEIGHT: Final = 10  # so that the differing area varies among good cartons about as the network's log-odds do
PRINT_WEIGHT: Final = 15  # the same for the fine print
MOST_DIFFERING_SHARE: Final = 0.45  # of the face; with more, it is another face and not a spoilt one
LEAST_CORRELATION: Final = 0.55  # the same
PLAIN_VARIANCE: Final = 15  # in grey levels squared; below this a cell is plain, and plain matches plain
RIM_PX: Final = 2  # the face's very edge shows belt or wall as often as print

# Restoring
MOST_TRAIL_SHARE: Final = 0.45  # frames that are more alike show a belt that has hardly moved
NEARLY_CLIPPED_LEVEL: Final = 242  # JPEG, and taking a trail away, leave a clipped pixel a little lower
CLIPPED_LEVELS: Final = 100  # a clipped pixel counts as this far off, since it may hide damage
PATCH_PX: Final = 5  # of a template; choosing among views for smaller patches could piece together other print

# Sizes
SIZE_TOLERANCE_SHARE: Final = 0.05  # of each side of the face
EXACT_FIT_CORRELATION: Final = 0.9  # with less, a face's size may be some percent off
USUAL_SIZES: Final = 20  # of each face are remembered
RAISED_LOG: Final = 0.035  # a face that seems this much larger than usual lies 70 mm higher, under a camera at 2 m
RAISED_CHANGES: Final = 4  # times the usual change from carton to carton, where cartons vary more

# Picking crops to teach from
MOST_KEPT: Final = 30  # more teach nothing new
BLURRED_SHARE: Final = 0.4  # of the usual sharpness
ODD_FACTOR: Final = 2.5  # times the usual distance between crops
LEAST_ODD_SHARE: Final = 0.08  # of the brightness; crops that are nearer are never odd
ODD_ASPECT_LOG: Final = 0.15  # another shape
SAME_LEVELS: Final = 1.5  # the mean difference between two crops that teach the same thing
