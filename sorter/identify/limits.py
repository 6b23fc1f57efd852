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
FAINT_SHARE: Final = 0.45  # of the tolerance; pixels that differ this much may belong to a patch of damage
CLEAN_SHARE: Final = 0.04  # of the face may differ faintly elsewhere; with more, it is the light
SMALL_DAMAGE_PX: Final = 24  # a longer patch that is faint is a wall or a shadow
LEAST_STANDING_OUT_PX: Final = 9  # of such a patch must be beyond the tolerance
RIM_PX: Final = 2  # the face's very edge shows belt or wall as often as print

# Quickly taught models
LEAST_LIKENESS: Final = 0.45  # of a sketch, for its face to be tried
NEARLY_AS_LIKE: Final = 0.08  # as the likeliest sketch, for another face to be tried too
LEAST_FIT_CORRELATION: Final = 0.35  # with less, the network is not asked
MOST_MISPRINT: Final = 0.6  # of a template's match; the same
FAINT_OTHER_SHARE: Final = 0.002  # of the face; less other print than this costs next to no score
OTHER_WEIGHT: Final = 3.0  # of the score, for each e-fold of other print
SISTER_SHARE: Final = 0.05  # with more other print, another face may fit better
MOST_OTHER_SHARE: Final = 0.2  # with more, the small print is not worth reading
WHOLE_SHARE: Final = 0.015  # of the face; with less covered, all of it was seen
KEEN_LIMIT: Final = 0.04  # a template that lets less of the face differ was taught from clean photos
TRACE_SHARE: Final = 0.7  # of what differed in the best real view may still differ in a restored one
MOST_TRACES: Final = 2.8  # but no more than this many times the template's limit
MOST_READY_PIXELS: Final = 40_000_000  # of the faces that are kept decoded; each takes about 10 bytes
NEAREST_PHOTOS: Final = 3  # by which something with no fixed print is judged
LEAST_DISTANCE: Final = 0.02  # between summaries: another camera or light makes this much
DISTANCE_WEIGHT: Final = 8.0  # of the score, for each e-fold of the distance from those

# Shipping labels
MOST_LABEL_SHARE: Final = 0.25  # of the face may be under them, where they are allowed
PAPER_LEVEL: Final = 130  # white paper is brighter
PAPER_TINT_SHARE: Final = 0.18  # and has less colour
LABEL_GREY_SHARE: Final = 0.7  # of a label's pixels have no colour
LABEL_PAPER_SHARE: Final = 0.4  # and this many are paper

# Fine print
MOST_ZOOM: Final = 1.4  # a crop that is larger than the taught picture by more is shrunk first
MOST_LANDMARKS: Final = 60  # corners of the print, by which a crop is laid on it
DARK_LEVELS: Final = 20  # are added to a brightness before dividing by it, so that noise in the dark is no print
FAINT_DETAIL: Final = 60  # in bytes of detail, squared; print of less contrast is not looked at
SUSPECT_LOSS: Final = 0.22  # of a cell's correlation, before the network looks at it
CLEAN_WINDOWS: Final = 2  # a face that needs no more is free of glare
SMALL_FACE_CELLS: Final = 16  # across; the rim of a larger face is two cells wide
SURE_MISPRINT: Final = 1.0  # in log-odds
MOST_SHIFT_PX: Final = 4  # by which a window may be moved to fit
GLARE_LEVELS: Final = 10  # a pixel that is brighter than the taught one by more may be glare
LOSS_WEIGHT: Final = 6.0  # of the correlation's loss beyond that, in log-odds
LEAST_LETTER_PX: Final = 10  # the height of the smallest print that is told apart; see docs/performance.md
MOST_WINDOWS: Final = 6  # that it looks at in one crop

# Twins
TWIN_RIM_SHARE: Final = 0.02  # of each side tells nothing
OTHER_TWIN_LOSS: Final = 0.5  # at the worst place; the next likeliest twins are then tried too
TWIN_WEIGHT: Final = 7.0  # of a lead, in log-odds
TWIN_NOISE_LEVELS: Final = 2.0  # of a patch's bytes; twins that differ by no more give no lead
TELLING_PLACES: Final = 6  # are kept for each pair
TELLING_SHARE: Final = 0.25  # of the difference at the pair's best place, for another place to count

# Restoring
MOST_TRAIL_SHARE: Final = 0.45  # frames that are more alike show a belt that has hardly moved
NEARLY_CLIPPED_LEVEL: Final = 242  # JPEG, and taking a trail away, leave a clipped pixel a little lower
CLIPPED_LEVELS: Final = 100  # a clipped pixel counts as this far off, since it may hide damage
PATCH_PX: Final = 5  # of a template; choosing among views for smaller patches could piece together other print

# The table round a carton in a photo
LEAST_TABLE_SPREAD: Final = (7, 2, 2)  # in Lab: light varies more than colour does
OFF_TABLE_SPREADS: Final = 4
LEAST_CARTON_SHARE: Final = 0.12  # of the photo; less may be a label on a plain case
SOLID_SHARE: Final = 0.75  # of the carton must stand out from the table
FOUR_SIDED_SHARE: Final = 0.9  # of the four-sided figure round it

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
