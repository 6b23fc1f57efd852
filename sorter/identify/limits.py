"""The thresholds of `identify`."""

from typing import Final

# Naming
LEAST_LEAD_LOG_ODDS: Final = 2.0  # of the likeliest product over the next; with less, it could be either
HOPELESS_LOG_ODDS: Final = 4.0  # this far below the threshold, the template cannot save a crop
MOST_FACES_TRIED: Final = 3  # of one product, the likeliest first
CLEAR_LOG_ODDS: Final = 3.0  # above every threshold, one crop is enough: two crops of a face differ by less
CLEAR_SHARE: Final = 0.4  # of the damage that is allowed; the same
EASY_SHARE: Final = 0.7  # of the damage that is allowed, for a crop that had to be restored
RECUT_SHARE: Final = 0.05  # of a side; a face whose corner is further from the crop's is cut out again
PAIR_ASPECT: Final = 2.7  # an unknown outline that is longer may be two cartons of unequal length

# Aligning
GOOD_FIT_CORRELATION: Final = 0.8  # no other pose is then worth trying

# Templates
AREA_WEIGHT: Final = 10  # so that the differing area varies among good cartons about as the network's log-odds do
PRINT_WEIGHT: Final = 15  # the same for the fine print
MOST_DIFFERING_SHARE: Final = 0.45  # of the face; with more, it is another face and not a spoilt one
LEAST_CORRELATION: Final = 0.55  # the same
PLAIN_VARIANCE: Final = 15  # in grey levels squared; below this a cell is plain, and plain matches plain
RIM_PX: Final = 2  # the face's very edge shows belt or wall as often as print

# Sizes
SIZE_TOLERANCE_SHARE: Final = 0.05  # of each side of the face

# Picking crops to teach from
MOST_KEPT: Final = 30  # more teach nothing new
BLURRED_SHARE: Final = 0.4  # of the usual sharpness
ODD_FACTOR: Final = 2.5  # times the usual distance between crops
LEAST_ODD_SHARE: Final = 0.08  # of the brightness; crops that are nearer are never odd
ODD_ASPECT_LOG: Final = 0.15  # another shape
SAME_LEVELS: Final = 1.5  # the mean difference between two crops that teach the same thing
