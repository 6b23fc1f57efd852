"""The last seconds of what the core was given, and the file that they are saved in.

Whole frames would take over 100 MB a second. So it keeps just the pixels that were read, without loss: one for each
cell of the rectified picture, and the surroundings of each crop.
"""

import io
import zipfile
import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from sorter.config.station import StationConfig
from sorter.control.gates import Reading
from sorter.errors import BadInputError
from sorter.faults import Fault
from sorter.records import Array, Outcome, Reason
from sorter.vision.belt_model import Background
from sorter.vision.empty_belt import BeltMemory
from sorter.vision.mark import Mark
from sorter.vision.marks import Loop
from sorter.vision.pipeline import FrameResult
from sorter.vision.shadow import Shadow
from sorter.vision.view import BeltView

SUFFIX, FORMAT_VERSION = ".blackbox", 2
KEPT_S, REEL_S, MOST_BYTES = 10.0, 0.5, 40_000_000
RUN_UP_READINGS = 20
MARGIN_CELLS = 6  # round a crop: as far as the full frame is read
# Version 1 kept the belt as its brightness, and how far blue and red stand from that.
VERSION_1_PLANES = np.array([[1, 1, 1], [2, -1, -1], [-1, -1, 2]], np.float32) / 3
MAX_UNPACKED_BYTES = 1_000_000_000


class KeptLook(BaseModel):
    model_config = ConfigDict(populate_by_name=True)

    time_s: float
    uncertainty_s: float = Field(alias="doubt_s")
    belt_mm: float
    size_px: tuple[int, int]
    trouble: Fault | None
    patches_at_px: list[tuple[int, int]]


class Decision(BaseModel):
    time_s: float
    product: str | None
    decision: int | Reason | None


class Circumstances(BaseModel):
    station: dict[str, Any]
    model: str
    lane_contents: list[tuple[int, str]]
    is_teaching: bool

    @classmethod
    def of(cls, config: StationConfig, model: str, lane_contents: list[tuple[int, str]], is_teaching: bool) -> Self:
        station = config.model_dump(mode="json", exclude={"camera", "mqtt", "page"})  # those may hold passwords
        station["camera"] = {"source": "black box"}
        return cls(station=station, model=model, lane_contents=lane_contents, is_teaching=is_teaching)


class KeptBelt(BaseModel):
    """Places count from the first look."""

    learned_level: float
    shadow: Shadow = Shadow()
    marks: list[tuple[float, int, int]]  # place, row, returns
    loop_lengths_mm: tuple[float, ...]


class Contents(BaseModel):
    version: int
    circumstances: Circumstances
    since_adapting_mm: float | None
    belt: KeptBelt | None = None
    events: list[KeptLook | Reading]
    decisions: list[Decision]


@dataclass(slots=True)
class Reel:
    """A stretch of the recording, from which a replay can start."""

    start_s: float
    memory: BeltMemory | None = None
    events: list[KeptLook | Reading] = field(default_factory=list)
    pictures: list[Array] = field(default_factory=list)  # for each look, its cells and then its patches
    decisions: list[tuple[int, Decision]] = field(default_factory=list)
    size_bytes: int = 0


class BlackBox:
    """Filled by the core's thread. It does no I/O until `pack`, which any thread may call on a `snapshot`."""

    def __init__(self, view: BeltView) -> None:
        self._view = view
        self._reels = deque([Reel(-np.inf)])

    @property
    def has_seen_belt(self) -> bool:
        return any(reel.memory for reel in self._reels)

    def keep_reading(self, reading: Reading) -> None:
        self._reel(reading.received_s).events.append(reading)

    def keep_outcome(self, outcome: Outcome) -> None:
        item = outcome.item
        decision = Decision(time_s=item.time_s, product=item.identification.product, decision=outcome.decision)
        self._reels[-1].decisions.append((item.id, decision))

    def keep_result(self, look: FrameResult) -> None:
        frame, pictures, places_px = look.frame, [look.cells_bgr], []
        margin_px = round(MARGIN_CELLS * self._view.cell_mm / self._view.mm_per_px)
        for crop in look.crops:
            x, y, width, height = cv2.boundingRect(self._view.to_px(crop.corners_mm))
            left, top = max(0, x - margin_px), max(0, y - margin_px)
            pictures.append(frame.image_bgr[top : y + height + margin_px, left : x + width + margin_px].copy())
            places_px.append((left, top))
        reel = self._reel(frame.time_s)
        if not reel.pictures:
            reel.memory = look.memory
        reel.pictures += pictures
        reel.size_bytes += sum(picture.nbytes for picture in pictures)
        reel.events.append(
            KeptLook(
                time_s=frame.time_s,
                uncertainty_s=frame.uncertainty_s,
                belt_mm=look.belt_mm,
                size_px=frame.image_bgr.shape[1::-1],
                trouble=look.camera_fault,
                patches_at_px=places_px,
            )
        )

    def snapshot(self) -> list[Reel]:
        """Closes the last reel, so that nothing in the result changes any more."""
        reels = list(self._reels)
        self._start_reel(reels[-1].start_s)
        return reels

    def _reel(self, time_s: float) -> Reel:
        if time_s - self._reels[-1].start_s > REEL_S:
            self._start_reel(time_s)
            while time_s - self._reels[0].start_s > KEPT_S or sum(reel.size_bytes for reel in self._reels) > MOST_BYTES:
                self._reels.popleft()
        return self._reels[-1]

    def _start_reel(self, time_s: float) -> None:
        """The last readings are repeated, so that a replay from here can place its first frame."""
        readings = [event for event in self._reels[-1].events if isinstance(event, Reading)]
        self._reels.append(Reel(time_s, events=[*readings[-RUN_UP_READINGS:]]))


def pack(reels: Sequence[Reel], circumstances: Circumstances) -> bytes:
    memory = next((reel.memory for reel in reels if reel.pictures), None)
    events = list({id(event): event for reel in reels for event in reel.events}.values())
    start_mm = next((event.belt_mm for event in events if isinstance(event, KeptLook)), 0)
    arrays, belt = {}, None
    if memory:
        background, (marks, lengths_mm) = memory
        arrays = {"picture": background.picture_bgr, "bare": background.bare}
        arrays |= {f"mark-{number}": mark.look for number, mark in enumerate(marks)}
        kept_marks = [(mark.place_mm - start_mm, mark.row, mark.returns) for mark in marks]
        belt = KeptBelt(
            learned_level=background.learned_level,
            shadow=background.shadow,
            marks=kept_marks,
            loop_lengths_mm=lengths_mm,
        )
    contents = Contents(
        version=FORMAT_VERSION,
        circumstances=circumstances,
        since_adapting_mm=start_mm - memory.background.adapted_at_mm if memory else None,
        belt=belt,
        events=events,
        decisions=list(dict(entry for reel in reels for entry in reel.decisions).values()),
    )
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("contents.json", contents.model_dump_json(by_alias=True), zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            with archive.open(f"belt/{name}.npy", "w") as member:
                np.save(member, array)
        for number, picture in enumerate(picture for reel in reels for picture in reel.pictures):
            archive.writestr(f"pictures/{number}.png", cv2.imencode(".png", picture)[1].tobytes())
    return packed.getvalue()


@dataclass(frozen=True)
class Saved:
    contents: Contents
    memory: BeltMemory | None
    pictures: list[Array]


def unpack(path: Path) -> Saved:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError
            contents = Contents.model_validate_json(archive.read("contents.json"))
            if not 1 <= contents.version <= FORMAT_VERSION:
                raise BadInputError(f"{path} has black box format {contents.version}. Upgrade sorter.")
            memory = _memory(archive, contents)
            count = sum(1 + len(event.patches_at_px) for event in contents.events if isinstance(event, KeptLook))
            encoded = (np.frombuffer(archive.read(f"pictures/{number}.png"), np.uint8) for number in range(count))
            return Saved(contents, memory, [np.asarray(cv2.imdecode(each, cv2.IMREAD_COLOR)) for each in encoded])
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, ValueError) as error:
        raise BadInputError(f"{path} is missing, damaged or not a black box. Copy it again.") from error


def _memory(archive: zipfile.ZipFile, contents: Contents) -> BeltMemory | None:
    def array(name: str) -> Array:
        return np.asarray(np.load(archive.open(f"belt/{name}.npy")))

    if contents.since_adapting_mm is None:
        return None
    if belt := contents.belt:
        picture_bgr = array("picture")
    else:
        picture_bgr = (array("planes").transpose(1, 2, 0) @ np.linalg.inv(VERSION_1_PLANES).T).clip(0)
        belt = KeptBelt(learned_level=picture_bgr.mean(), marks=[], loop_lengths_mm=())
    marks = [Mark(mm, row, array(f"mark-{number}"), returns) for number, (mm, row, returns) in enumerate(belt.marks)]
    background = Background(
        picture_bgr, belt.learned_level, array("bare").astype(np.uint8), -contents.since_adapting_mm, belt.shadow
    )
    return BeltMemory(background, Loop(tuple(marks), belt.loop_lengths_mm))
