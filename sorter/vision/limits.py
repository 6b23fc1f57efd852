"""The thresholds of `vision`. A length in views is a share of the belt that the camera sees."""

from typing import Final

# Which frames are looked at
LOOK_EVERY_VIEWS: Final = 0.105  # an item is then seen about ten times
LOOK_EVERY_S: Final = 0.1  # a hand can change a belt that stands
REST_STEP_VIEWS: Final = 0.19  # on an empty belt; an item that enters is still seen before it is due to be cropped
LONGEST_REST_S: Final = 0.15
REST_AFTER_S: Final = 1.0  # of bare belt
FROZEN_AFTER_S: Final = 0.5  # of one and the same picture, while the belt runs
FLAT_LEVELS: Final = 0.6  # from cell to cell; with more, a belt cannot move without changing the picture

# The detector
SURE_CHANCE: Final = 0.5  # from here on a cell counts as an item's
JOINED_CHANCE: Final = 0.25  # from here on it joins the parts of an item, or items that touch
FAINT_CHANCE: Final = 0.35  # from here on it may hold one, so no gate may sweep it
SURE_ITEM_CHANCE: Final = 0.85  # an item whose cells have less, as a rule, is only faint
LEAST_ITEM_CELLS: Final = 12  # in area; less is dust
LEAST_CORE_CELLS: Final = 2  # in its bounding box
CONVEX_SHARE: Final = 0.94  # parts that fill their common hull this well have the outline of one item
TWIN_SHARE: Final = 0.85  # unless each has a plain outline of its own, and they are this alike in area
LARGEST_PART_SHARE: Final = 0.3  # or the largest is less than this of them all: a crowd
SCRAP_SHARE: Final = 0.12  # of the item that it touches; a smaller part gets no record of its own
BOX_CONVEX_SHARE: Final = 0.965  # one box fills its hull this well
NOTCH_CELLS: Final = 3.0  # one box has no notch this deep
SQUARE_COSINE: Final = 0.3  # a corner is square within this; a stack has several, and a bag or a toy has not
STACK_CORNERS: Final = 3
LEAST_EDGE_CELLS: Final = 6  # between two such corners
LEAST_FAINT_SIDE_CELLS: Final = 5  # thinner is only the uncertain rim of an item
EDGE_OF_VIEW_CELLS: Final = 7  # at each end of the view, too little of an item shows for it to be found

# The tracker
SAME_ITEM_SHARE: Final = 0.2  # of the smaller outline: the least overlap between expected and found
PART_SHARE: Final = 0.6  # an outline that lies this much within another is a part of it
SEARCH_VIEWS: Final = 0.15  # how far from its expected place an item is looked for
SURE_HITS: Final = 3  # what was found less often, and then missed, was a flicker
LARGEST_STAIN_CELLS: Final = 13  # in length; what is smaller must be seen clearly in most of its looks
FAINT_HITS: Final = 3  # what was never more than faint counts only then, even as it enters
MOST_SUPPORT_VIEWS: Final = 0.25  # the detector must disagree for this long to split or join a settled track
SLIP_VIEWS: Final = 0.05  # an item that falls behind the belt or runs ahead by more has moved
VANISHES_BEFORE_VIEWS: Final = 0.3  # past the middle; later than this, an item that is lost may simply have left
ENTERING_VIEWS: Final = 0.3  # short of the middle; what was nearer at the last look would have been seen then
LEAVING_VIEWS: Final = 0.25  # past the middle; beyond this, what turns up within a reported item is a part of it
STANDS_AFTER_VIEWS: Final = 0.2  # what has not begun to ride by then is part of the machine
STUCK_AFTER_VIEWS: Final = 2.5  # so is what rode in and has stayed this long; the jam detector has had its say
LONGEST_ITEM_VIEWS: Final = 8.0  # and so is what shows neither end for this long
REMEMBERED_ITEMS: Final = 32  # after they have left the view; the belt may bring them back

# Crops
CROPS_AT_VIEWS: Final = (-0.04, 0.08, 0.24)  # where an item's middle is: near the axis, where walls show least
EARLY_CROPS: Final = 2  # kept uncut from before the first, in case glare or sunlight spoils that one
EARLY_CROP_EVERY_VIEWS: Final = 0.1
LEAST_TOP_SHARE: Final = 0.5  # of an item is its top
OUTLINE_SEARCH_CELLS: Final = 2.0  # how far the detector's edge may be from the true one
LEAST_EDGE_SHARE: Final = 0.35  # of a side must show a sharp edge, or the detector's edge stays
FACE_SLACK_SHARE: Final = 0.03  # of each side: teaching photos are not all cut at the very edge
SPILL_BEYOND_CELLS: Final = 2  # what lies this far outside a face and its walls is something else
MOST_SPILL_CELLS: Final = 25  # in area: the smallest item that could ride along
CLEAR_SPILL_SHARE: Final = 0.4  # of that; with more, one crop is not enough
PLAIN_BOX_LOG: Final = 0.25  # the least contrast with the belt, of a box beside a carton that the network has missed
PLAIN_BOX_EVEN_SHARE: Final = 0.1  # most of its cells have one contrast, within this
PLAIN_BOX_RIM_SHARE: Final = 0.03  # of the belt round it may be like it
LONGEST_PLAIN_BOX_ASPECT: Final = 4  # a longer strip is a shadow or a trail
PLAIN_BOX_FILL_SHARE: Final = 0.86  # of its rectangle; a round stain fills 0.79
CORNER_CELLS: Final = 5  # a shadow or a trail comes this near to a corner of its carton

# The belt model
SAMPLE_EVERY_VIEWS: Final = 1 / 16
LEARN_OVER_VIEWS: Final = 1.5  # each cell then shows bare belt at some time, even on a busy line
MOST_SAMPLES: Final = 24
FEWEST_SAMPLES: Final = 6
UNEXPLAINED_LEVELS: Final = 25  # bare belt differs less from a true background
UNEXPLAINED_SHARE: Final = 0.1  # of the cells; a first guess at the background that leaves more has rivals
ADAPT_EVERY_VIEWS: Final = 0.28
ADAPT_SHARE: Final = 0.18  # of each new picture; more would keep the pattern of a belt that rides on
LEAST_BARE_SHARE: Final = 0.2  # of the view, to measure the light by; less may be covered by the next look
MOST_SWAY_CELLS: Final = 8  # across the belt, in a video from a camera that is not fixed
SWAY_GAIN_SHARE: Final = 0.7  # a shift must leave no more than this of the mismatch
SHADED_RATIO: Final = 0.8  # belt that is darker than this, for the moment, lies in an item's shadow
SUNLIT_RATIO: Final = 1.1  # belt that is brighter than this
SUNLIT_TIMES: Final = 2  # so many times in a row lies in the sun
STILL_SHARE: Final = 0.75  # of its cells look as they did before, if something really stands
SHADOW_CELLS: Final = 3  # round an item, not taken for bare belt

# Hard shadows
WIDE_SHADOW_CELLS: Final = 5  # the network has no trouble with narrower ones
LONGEST_SHADOW_CELLS: Final = 48
SHADOW_REACH_FACTOR: Final = 2.2  # the tallest carton's shadow, over the usual one
SHADOW_LEARNING_SHARE: Final = 0.15  # of each picture
SHADOWED_SHARE: Final = 0.25  # of the pictures must show one
LEAST_SHADOW_WAY: Final = 0.3  # of 1; with less, shadows fall all ways
SHADOW_SPREAD_DEG: Final = 45  # the way is known only roughly, and a near lamp's shadows fan out
SHADOW_LEVEL_LOG: Final = 0.22  # a cell in shadow may be this much off in brightness, as under flicker
SHADOW_TINT_LOG: Final = 0.12  # and this much in colour
SHADOW_NOISE_FACTOR: Final = 2.0  # or this many times its noise, if that is more

# Marks on the belt
SHORTEST_LOOP_VIEWS: Final = 2.0  # a loop has a top and a return side, so what repeats sooner is cargo
FLAT_SHARE: Final = 0.012  # something that seems to outrun the belt by more has height, so it is cargo
FLAT_SLACK_SHARE: Final = 0.017  # of the travel; each end of something flat keeps its place on the belt within this
LONGEST_LOOP_VIEWS: Final = 200.0
REMEASURE_SHARE: Final = 0.06  # of the belt that is remembered must be new, for the loop to be measured again
FAINT_STEPS: Final = 2  # usual steps in brightness; clipped here, blotches do not drown in the edges of shadows
BOLD_STEPS: Final = 10  # and here, a few stains do not drown in noise
CLEAR_ECHO_SPREADS: Final = 7.0  # standard deviations; chance and a belt's pattern make peaks of about 5
WIDEST_TAPE_CELLS: Final = 16  # what is wider must be seen to be flat
BRIGHTEST_MARK_LOG: Final = 0.3  # flicker may brighten a mark by this much
NEW_MARK_RIM_SHARE: Final = 0.35  # of the belt round it must be bare on both laps
MARK_RIM_SHARE: Final = 0.12  # once it has come round; a carton that covers it amply leaves none
RENEWED_SHARE: Final = 0.85  # of a mark must show, for the new look to replace the old
EVEN_PITCH_SHARE: Final = 0.6  # of the loop's votes, for a shorter distance: these are identical cartons
EVEN_PITCH_REPEATS: Final = 1.5  # and so many in a row; two like labels may lie close together
LOOP_VOTES_KEPT: Final = 0.9  # at each new mark, so that the length follows a belt that stretches
MOST_LOOP_GUESSES: Final = 3
MARK_SLACK_CELLS: Final = 2  # how far a belt wanders and slips in one lap
SAME_LOOK_LOG: Final = 0.2  # two cells look alike if no colour differs by more, as a logarithm
BOLD_LOG: Final = 0.1  # a cell that differs less from the belt is belt
DEEPEST_SHADOW_LOG: Final = 1.1  # a carton's shadow may darken a mark by this much
MARK_SEEN_SHARE: Final = 0.25  # of its cells show that a mark has come round; a carton may hide the rest
MARK_PART_SHARE: Final = 0.6  # a detection must lie this much within marks, to be only those marks
LEAST_MARK_CELLS: Final = 20  # in area
MARK_RETURNS: Final = 2  # then the operator is told
MARK_MISSED_LAPS: Final = 6  # then it has been cleaned off; cartons seldom hide it for so long
MOST_MARKS: Final = 48

# Light. Gains are the belt's brightness over its brightness when it was learned.
BLIND_GAIN: Final = 0.07  # items can no longer be found
POOR_GAIN: Final = 0.2  # they are found, but their print drowns in noise
BLIND_LEVEL: Final = 12  # a picture with nothing brighter is only noise
DARKEST_LEVEL: Final = 32  # a picture of items with nothing brighter is too dark, whatever the gain
CLIPPED_SHARE: Final = 0.5  # of the picture is pure white: too bright
RELIGHT_FROM_LOG: Final = 0.08  # a crop under light that varies by less is left as it is
UNEVEN_LOG: Final = 0.33  # light that varies by more on one face may be why it has no name
WIDEST_TEXTURE_CELLS: Final = 15  # dark lines up to this wide are the belt's own, and not shade
LIGHT_FAULT_S: Final = 10.0  # how long a fault of the light stays after the last item that showed it

# Jams
JAM_STANDS_AFTER_VIEWS: Final = 0.12  # of belt travel, during which an item has stayed in its place
JAM_BLOCKS_ENTRY_AFTER_VIEWS: Final = 1.0  # at the entry, where no second item can be seen to stop behind it
JAM_REMEMBERED_VIEWS: Final = 2.0  # a second item that stops within this travel makes a pile
RIDES_IN_VIEWS: Final = 0.12  # what stands without having come this far is no jam
FURTHER_BACK_VIEWS: Final = 0.08  # how much a pile must grow
NEAR_ENTRY_VIEWS: Final = 0.15
JOSTLED_VIEWS: Final = 0.025  # an item in a pile moves this much
LONGEST_JAM_STEP_VIEWS: Final = 0.125  # with more belt between looks, evenly spaced cartons can seem to stand still
PILE_LENGTH_VIEWS: Final = 0.5  # at start-up: a bracket is shorter
PILE_WIDTH_CELLS: Final = 13  # and a rail is narrower
PILE_EDGE_LEVELS: Final = 35  # more than a pattern that rides leaves in the median
PILE_EDGE_SHARE: Final = 0.1  # of a pile lies at such an edge
PILE_STILL_SHARE: Final = 0.5  # of the cells that were ever covered stay covered; a train of cartons leaves gaps

# A camera that has shifted. Pixels are those of a picture in which the view is about 640 long.
CORNER_SLACK_PX: Final = 3  # a mount may shake this much
EDGE_SLACK_PX: Final = 7  # a belt's edge wanders by itself
LANDMARK_FRAMES: Final = 7  # their median leaves out people and cartons
LANDMARK_EVERY_VIEWS: Final = 0.19
LANDMARK_LIGHT_LEVEL: Final = 64  # a picture with nothing brighter may hide them
DARK_TRIES: Final = 20
MOST_LANDMARKS: Final = 12
FEWEST_LANDMARKS: Final = 4  # fewer can all be hidden at once
LANDMARK_CONTRAST_LEVELS: Final = 6  # the least standard deviation of a patch
LANDMARK_CORRELATION: Final = 0.6  # with less, it is not there
BLURRED_SHARE: Final = 0.45  # of the sharpness that was learned
WITNESSES: Final = 2  # landmarks in their places show that the camera is in its own
SHIFT_CHECK_VIEWS: Final = 0.24  # a carton named between two checks is still in view at the second
SHIFT_CHECK_LOOKS: Final = 6  # on a belt that stands
LOOKS_TO_BELIEVE: Final = 2  # one may be a passing arm
