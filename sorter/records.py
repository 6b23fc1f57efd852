"""Plain values that the stages hand to each other, and the table of reject reasons."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray

# OpenCV's type stubs do not carry element types, so names carry them: frame_bgr, corners_px.
Array = NDArray[Any]


class Reason(StrEnum):
    UNKNOWN = "unknown"
    DAMAGED = "damaged"
    WRONG_SIZE = "wrong_size"
    VIEWS_DISAGREE = "views_disagree"
    TOUCHING = "touching"
    NO_VIEW = "no_view"
    MOVED = "moved"
    NO_LANE = "no_lane"
    TOO_CLOSE = "too_close"
    TOO_LATE = "too_late"
    LANE_FULL = "lane_full"
    LINE_STOPPED = "line_stopped"
    NO_PLC = "no_plc"
    PLC_REFUSED = "plc_refused"
    UNCONFIRMED = "unconfirmed"
    CAMERA_FAULT = "camera_fault"
    LANE_DRAINING = "lane_draining"
    TEACHING = "teaching"
    SELF_CHECK = "self_check"
    NOT_DIVERTED = "not_diverted"
    TEST_RUN = "test_run"
    ERROR = "error"


REASONS = {
    Reason.UNKNOWN: "It is not one of the taught products.",
    Reason.DAMAGED: "It looks like a taught product, but part of its face differs.",
    Reason.WRONG_SIZE: "Its size fits no product with that artwork, or several, or could not be measured.",
    Reason.VIEWS_DISAGREE: "Two views of it were given different names.",
    Reason.TOUCHING: "Two or more items lie against each other.",
    Reason.NO_VIEW: "The camera never saw it whole, or was still learning the belt.",
    Reason.MOVED: "It did not ride with the belt: it slid, or was pushed or lifted.",
    Reason.NO_LANE: "Its product has no lane in the station file.",
    Reason.TOO_CLOSE: "The gate's stroke would sweep another item, or belt that was not seen.",
    Reason.TOO_LATE: "The command could not reach the PLC before the gate had to move.",
    Reason.LANE_FULL: "Its lane was full.",
    Reason.LINE_STOPPED: "The line was stopped for safety after the camera saw it.",
    Reason.NO_PLC: "The link to the PLC was down, or the station was shutting down.",
    Reason.PLC_REFUSED: "The PLC has no such gate, or its sensors contradicted the plan.",
    Reason.UNCONFIRMED: "A gate was commanded, but its outcome is not known. Look in its lane and in reject.",
    Reason.CAMERA_FAULT: "The camera had shifted or was out of focus, or the light was too poor.",
    Reason.LANE_DRAINING: "Its lane may still hold another product.",
    Reason.TEACHING: "The station was collecting photos of a new product.",
    Reason.SELF_CHECK: "A setting was missing or disagreed with the station's own measurements. See the faults.",
    Reason.NOT_DIVERTED: "Its gate was fired, but it reached the end of the belt.",
    Reason.TEST_RUN: "It was sent to the end of the belt, to prove that no gate is stuck out.",
    Reason.ERROR: "The station's program failed on its picture.",
}


class Proof(StrEnum):
    """The sensor that verified an outcome."""

    LANE_EYE = "lane_eye"  # saw the carton in its lane
    GATE_SENSORS = "gate_sensors"  # saw it reach its gate, and saw the gate move
    END_EYE = "end_eye"  # saw a reject arrive, or saw that a sorted carton had left the belt


@dataclass(frozen=True, slots=True)
class Frame:
    image_bgr: Array
    time_s: float  # the moment of exposure, on the monotonic clock or in a video's own time
    uncertainty_s: float = 0.0  # how far off that may be
    arrived_s: float = 0.0  # when the service had all its pixels


class PositionState(StrEnum):
    COUNTED = "counted"  # by the encoder, or from the belt's own grain: exact enough to fire gates by
    ESTIMATED = "estimated"  # from whatever moves in the picture: enough to keep records by
    LOST = "lost"  # the belt is assumed to have kept its speed


class Position(NamedTuple):
    belt_mm: float
    state: PositionState

    @property
    def is_counted(self) -> bool:
        return self.state is PositionState.COUNTED


class Span(NamedTuple):
    """A stretch of belt. A place on the belt is the belt position at which it passes the middle of the view.

    So what passes first has the lower number, and lead_mm < tail_mm.
    """

    lead_mm: float
    tail_mm: float


class Evidence(NamedTuple):
    """A crop with its long side up, and the outlines of where it differs, in shares of its sides."""

    crop_bgr: Array
    differences: list[Array]


class ItemBox(NamedTuple):
    """Where an item was found in one look, in mm from the middle of the view."""

    id: int
    along_mm: tuple[float, float]  # its back and its front
    across_mm: tuple[float, float]
    sure_ends: tuple[bool, bool]  # is each of those its true end?


class Obstacle(NamedTuple):
    span: Span
    item_id: int | None = None  # None for belt that was not seen
    has_moved: bool = False


@dataclass(frozen=True, slots=True)
class Identification:
    """A product's name, or the reason why there is none."""

    product: str | None
    reason: Reason | None
    confidence: float = 0.0  # in the likeliest product: 0.5 at the model's threshold
    evidence: Evidence | None = field(default=None, compare=False, repr=False)
    is_damaged: bool = False  # and named all the same, since its product's damage is only recorded

    def __str__(self) -> str:
        return (
            f"{self.product} ({self.confidence:.3f}){', damaged' * self.is_damaged}"
            if self.product
            else f"rejected, {self.reason}"
        )

    def as_json(self) -> dict[str, object]:
        confidence = round(self.confidence, 4)
        return {"product": self.product, "reason": self.reason, "confidence": confidence, "damaged": self.is_damaged}


@dataclass(frozen=True, slots=True)
class TrackedItem:
    """What the camera made of one item. Each item gives exactly one."""

    id: int
    span: Span
    identification: Identification
    time_s: float  # when it crossed the middle of the view, or else when it was seen nearest to there
    has_crossed: bool = True
    size_mm: tuple[float, float] = (0.0, 0.0)  # its outline's long and short side, as if it lay flat on the belt
    model: str = ""


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of one item: a lane, or a reason. Each item has exactly one that is final.

    A carton that sets off for a lane first gets one that is not: what to record if nothing more is ever heard.
    """

    item: TrackedItem
    lane: int | None
    reason: Reason | None
    bound_for: int | None = None  # the lane that it set off for
    plc_said: str | None = None
    is_final: bool = True
    verified: Proof | None = None

    @property
    def decision(self) -> int | Reason | None:
        """The station's own part in it: the lane that it asked for, or its reason not to ask."""
        return self.bound_for if self.plc_said or self.reason is Reason.UNCONFIRMED else self.reason

    def without_picture(self) -> Self:
        """For keeping by the thousand."""
        return replace(self, item=replace(self.item, identification=replace(self.item.identification, evidence=None)))


class Recall(NamedTuple):
    """Cartons that may not be where their records say, by when the camera saw them, and the lanes to search."""

    first_s: float  # minus infinity reaches back into the last run
    last_s: float
    lanes: tuple[int, ...]


class Drift(NamedTuple):
    """A value that the station has measured for itself."""

    name: str  # the setting's, such as camera.delay_ms or gates.3.return_ms
    setting: float
    measured: float
    time_s: float
