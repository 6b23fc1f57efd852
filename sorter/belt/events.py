"""What `belt` tells the interlock."""

from enum import Enum, auto


class BeltEvent(Enum):
    JUMPED = auto()  # the count leapt while gates were going by it
    STALLED = auto()  # the picture moves, and the count does not
    SUSPECTED = auto()  # they disagree, by a slip or a wrong delay: the end of the change of speed will tell
    SLIPPED = auto()  # it was no delay
    FRAMES_SHIFTED = auto()  # frames have become later or earlier, so what is in view was misplaced
    STILL_SHIFTED = auto()  # they have stayed so, and only a change of speed can measure the delay again
    DELAY_CORRECTED = auto()  # all that was seen so far was misplaced
    UNWATCHED = auto()  # the counted speed has changed with no picture to say that the belt's has
    WAS_UNWATCHED = auto()  # it did so before the camera was missed, while gates were still firing
    RAN_BACK = auto()
    NO_GRAIN = auto()  # there is no encoder, and the belt's surface cannot be followed
    COUNTS_VOID = auto()  # the counts that were handed out no longer mean what they did
    BREAK = auto()  # places from before now cannot be compared exactly with later ones
