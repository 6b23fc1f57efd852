"""The vision core: frames go in, and one sighting comes out for each item."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from sorter.faults import Fault
from sorter.identify.recognise import CLEAR_SHARE, Recogniser, identification_of
from sorter.records import Array, Frame, Identification, Obstacle, Reason, Span, TrackedItem
from sorter.vision.background import COLOUR, Background
from sorter.vision.camera_shift import CameraShiftMonitor
from sorter.vision.inspection import Inspection
from sorter.vision.look import BeltMemory, Item, Look
from sorter.vision.motion import PictureMotion
from sorter.vision.pieces import other_piece
from sorter.vision.pile import PileWatch, shows_a_pile
from sorter.vision.segment import MIN_ITEM_CELLS, Scene, Segmenter
from sorter.vision.track import Track, Tracker
from sorter.vision.view import BeltView, smoothed

# Distances here are in views: shares of the length of belt that the camera sees.
# Where an item's middle is when it is cropped: near the axis, where walls show least. The last breaks a tie.
VIEWS_AT = (-0.04, 0.04, 0.08)
LOOK_EVERY, LOOK_EVERY_S = 0.105, 0.1  # at the latest
SHAKE = 0.035  # more than a stopped belt shakes
PUSHED_WEIGHT = 0.12  # once the belt was seen to stand, what moves may be a carton in someone's hand
STILL = 0.002  # from one look to the next
SAMPLE_EVERY = 1 / 16
ADAPT_EVERY = 1 / 3
LEARN_OVER = 1.5
STUCK_AFTER = 2.5  # nothing that rides the belt stays in view this long
SAMPLES = 24
FEWEST_SAMPLES = 6
REMEMBERED = 32  # obstacles kept after they have left the view


class Watcher:
    def __init__(self, view: BeltView, recogniser: Recogniser, mount: CameraShiftMonitor | None = None) -> None:
        self.view, self.recogniser, self.mount = view, recogniser, mount
        self.belt_mm = 0.0
        self.trouble: Fault | None = None  # with the camera, as of the last look
        self.uncounted_mm = 0.0  # how far the picture has run while the encoder has stood still
        self.saw_jam = False  # until its reader clears it
        self.looks_at_all = False  # for a recording of only the frames that were looked at
        self.recorded_trouble: Fault | None = None  # for such a recording, which has no landmarks
        self.on_look: Callable[[Look], object] | None = None
        self.tracker = Tracker(view)
        self._segmenter: Segmenter | None = None
        self._motion = PictureMotion(view.columns, view.cell_mm)
        self._still_looks, self._doubted_belt = 0, False
        self._obstacles: list[Obstacle] = []
        self._pile = PileWatch(view)
        self._samples: deque[tuple[Array, float, float]] = deque(maxlen=SAMPLES)  # picture, belt_mm, time_s
        self._learned_at_mm = self._adapted_at_mm = self._offered_at_mm = self._step_mm = 0.0
        self._passed: deque[Obstacle] = deque(maxlen=REMEMBERED)
        self._seen_until_mm = self._looked_at_s = self._turned_at_mm = self._furthest_mm = -math.inf
        self._busy_at_s = 0.0

    @property
    def empty_for_s(self) -> float:
        """For how long the view has shown bare belt, as of the last look."""
        return self._looked_at_s - self._busy_at_s

    def learn_belt(self, small_pictures: Sequence[Array]) -> None:
        self._segmenter = Segmenter(self.view, Background.learned(small_pictures))
        self._learned_at_mm = self._adapted_at_mm = self.belt_mm

    def recall_belt(self, memory: BeltMemory) -> None:
        self._segmenter = Segmenter(self.view, Background(memory.planes, memory.peaks))
        self._segmenter.bare, self._adapted_at_mm = memory.bare, self.belt_mm - memory.since_adapting_mm

    def forget_clear_belt(self) -> None:
        """For when the belt's position was lost: what has left the view may be anywhere."""
        self._seen_until_mm, self._learned_at_mm, self._obstacles = -math.inf, self.belt_mm, []

    def see(self, frame: Frame, belt_mm: float | None) -> list[TrackedItem]:
        """`belt_mm` is the belt's position at the exposure. Without it, travel is taken from the picture."""
        if belt_mm is not None and self._is_too_soon(belt_mm, frame.time_s):
            return []
        self._obstacles = []
        cells_bgr, known = self.view.cells(frame.image_bgr), self._segmenter
        learned = known and (known.background.planes, known.background.peaks, known.bare)
        small_bgr = smoothed(cells_bgr)
        scene = known.segment(small_bgr) if known else None
        self._follow_belt(small_bgr, scene, frame.time_s, belt_mm)
        self.trouble = Fault.BLIND if known and not scene else self._mount_trouble(frame)
        memory = BeltMemory(*learned, self.belt_mm - self._adapted_at_mm) if learned else None
        look = Look(frame, self.belt_mm, cells_bgr, memory, self.trouble, [], [])
        sightings = []
        if scene:
            for track in self._track(scene, frame.time_s):
                track.moved &= belt_mm is not None
                if self._wants_view(track):
                    self._inspect(track, frame, scene)
                    look.inspected_mm.append(track.blob.hull_mm)
            sightings = self._settle()
            if belt_mm is not None and not self.trouble:
                self.saw_jam |= self._pile.is_piling_up(scene.blobs, belt_mm)
        if not scene or scene.blobs or self.tracker.tracks or self.trouble:
            self._busy_at_s = frame.time_s
        if self.on_look:
            for track in self.tracker.tracks if scene else ():
                if not track.misses:
                    look.items.append(Item(track.id, track.blob.hull_mm, _verdict(track) if track.opinions else None))
            self.on_look(look)
        return sightings + self._keep_learning(small_bgr, scene, frame.time_s)

    def finish(self) -> list[TrackedItem]:
        """The items that are still in view, for when no more frames will come."""
        return [self._report(track) for track in self.tracker.tracks if track.hits > 1 and not track.reported]

    def obstacles(self) -> list[Obstacle]:
        """All that a gate must not touch: items, and belt that was not seen. It is the same list until that changes."""
        self._obstacles = self._obstacles or self._list_obstacles()
        return self._obstacles

    def _list_obstacles(self) -> list[Obstacle]:
        forgotten_mm = self._passed[0].span.tail_mm if self._passed else -math.inf
        return [
            Obstacle(Span(-math.inf, forgotten_mm)),
            *self._passed,
            *(_obstacle(track) for track in self.tracker.tracks if track.is_real),
            Obstacle(Span(self._seen_until_mm, math.inf)),
        ]

    def _mount_trouble(self, frame: Frame) -> Fault | None:
        return self.mount.check(frame.image_bgr, self.belt_mm) if self.mount else self.recorded_trouble

    def _follow_belt(self, small_bgr: Array, scene: Scene | None, time_s: float, belt_mm: float | None) -> None:
        is_counted = belt_mm is not None
        elapsed_s, self._looked_at_s = time_s - self._looked_at_s, time_s
        if belt_mm is not None and abs(belt_mm - self.belt_mm) > STILL * self.view.length_mm:
            self._motion.forget((belt_mm - self.belt_mm) / max(elapsed_s, 1e-3))
            self.uncounted_mm = self._still_looks = 0
        else:
            if scene:
                contrast = scene.comparison.brighter_by + scene.comparison.differences[COLOUR]
            else:
                contrast = cv2.cvtColor(small_bgr, cv2.COLOR_BGR2GRAY).astype(np.float32)
            travel_mm = self._motion.travel_mm(contrast, not scene or bool(scene.blobs), time_s)
            if belt_mm is None:
                belt_mm, self.uncounted_mm = self.belt_mm + travel_mm, 0
            elif self._motion.saw_motion and travel_mm > 2 * STILL * self.view.length_mm:
                self.uncounted_mm += travel_mm * (PUSHED_WEIGHT if self._still_looks > 3 else 1)
            else:
                self.uncounted_mm, self._still_looks = 0.8 * self.uncounted_mm, self._still_looks + 1
        self._furthest_mm = max(self._furthest_mm, belt_mm) if is_counted else belt_mm
        if belt_mm < self._furthest_mm - SHAKE * self.view.length_mm:
            self._turned_at_mm = self._furthest_mm
        self._step_mm, self.belt_mm = belt_mm - self.belt_mm, belt_mm

    def _is_too_soon(self, belt_mm: float, time_s: float) -> bool:
        """Work follows the belt, not the frame rate: a frame is passed over if the next one will do."""
        frame_step_mm, self._offered_at_mm = abs(belt_mm - self._offered_at_mm), belt_mm
        step_mm = abs(belt_mm - self.belt_mm) + frame_step_mm
        if step_mm > LOOK_EVERY * self.view.length_mm or not 0 <= time_s - self._looked_at_s < LOOK_EVERY_S:
            return False
        return not (
            self.looks_at_all or any(track.would_skip_axis(step_mm, self.view) for track in self.tracker.tracks)
        )

    def _track(self, scene: Scene, time_s: float) -> list[Track]:
        # At the very ends of the view, too little of an item shows for it to be found, and tops lean out.
        half_mm = self.view.length_mm / 2 - (MIN_ITEM_CELLS + 2) * self.view.cell_mm
        half_mm *= 1 - self.view.parallax
        if self.belt_mm - half_mm > self._seen_until_mm:
            self._passed.append(Obstacle(Span(self._seen_until_mm, self.belt_mm - half_mm)))
        self._seen_until_mm = max(self._seen_until_mm, self.belt_mm + half_mm)
        return self.tracker.update(scene.blobs, self.belt_mm, time_s)

    def _has_all_views(self, track: Track) -> bool:
        if track.opinions and track.opinions[0].is_clear:
            return True
        # Glare or a poor outline can spoil one view, so a name that only one of two gives goes to a third.
        is_split = len({opinion.product is None for opinion in track.opinions}) > 1
        return len(track.opinions) >= len(VIEWS_AT) - (not is_split)

    def _wants_view(self, track: Track) -> bool:
        if track.reported or self._has_all_views(track) or track not in self.tracker.tracks:
            return False
        if track.crossed_s is None and track.middle_mm >= 0:  # it appeared past the middle
            return False
        due_mm = VIEWS_AT[len(track.opinions)] * self.view.length_mm
        return track.blob.is_whole and track.middle_mm + self._step_mm / 2 >= due_mm

    def _inspect(self, track: Track, frame: Frame, scene: Scene) -> None:
        assert self._segmenter is not None
        while True:
            look = Inspection(
                frame.image_bgr, scene, track.blob, self.view, self._segmenter.background, self.recogniser
            )
            others = [t for t in self.tracker.tracks if t is not track and not (t.misses or t.reported)]
            if look.is_named or not (piece := other_piece(track, others, scene, self.view)):
                break
            self.tracker.join(track, piece)
        spill = look.spill() if look.is_named else 0
        if spill > 1 or (not look.is_named and not track.opinions and look.is_two()):
            track.touching = True
        track.opinions.append(look.opinion if spill <= CLEAR_SHARE else replace(look.opinion, is_clear=False))
        track.take_outline(look.corners_mm, self.view, is_sure=look.holds_it_all)

    def _settle(self) -> list[TrackedItem]:
        """Reports the items that have passed the middle, and forgets those that have left."""
        sightings = []
        for track in list(self.tracker.tracks):
            ahead_mm = self.belt_mm - track.seen_at_mm
            has_left = not -2 < (track.back_mm + ahead_mm) / self.view.length_mm < 0.5
            if has_left and ahead_mm < 0 and track.crossed_s is None:  # it has run back, and will come again
                self.tracker.tracks.remove(track)
                continue
            track.moved |= has_left and track.vanished  # it was lifted off
            all_views_taken = self._has_all_views(track) or not track.blob.is_whole
            has_passed = track.crossed_s is not None and track.back_mm >= 0 and not track.misses and all_views_taken
            if (
                (has_passed or has_left)
                and track.hits > 1
                and track.is_real
                and not (track.reported or self._is_remnant(track))
            ):
                sightings.append(self._report(track))
            if has_left:
                self.tracker.tracks.remove(track)
                if track.is_real:
                    self._passed.append(_obstacle(track))
        return sightings

    def _is_remnant(self, track: Track) -> bool:
        """Has it had its record? A belt that runs back brings cartons into view again.

        And the wall of a tall carton lags behind its top as it leaves, and may pass for a new item there.
        """
        lead_mm, tail_mm = track.span
        if track.crossed_s is not None or track.first_whole is not None:
            known = (each.span for each in self._passed if each.item_id is not None and not each.has_moved)
            return track.first_seen_at_mm < self._turned_at_mm and any(
                span.lead_mm < (lead_mm + tail_mm) / 2 < span.tail_mm for span in known
            )
        known = (each.span for each in self._list_obstacles() if each.item_id not in (None, track.id))
        return any(span.lead_mm < tail_mm and span.tail_mm > lead_mm for span in known)

    def _report(self, track: Track) -> TrackedItem:
        track.reported = True
        verdict = _verdict(track)
        if track.crossed_s is None and not (track.touching or track.moved):
            verdict = replace(verdict, product=None, reason=Reason.NO_VIEW)
        short_mm, long_mm = sorted(track.size_mm or cv2.minAreaRect(track.blob.hull_mm)[1])
        time_s = track.nearest[1] if track.crossed_s is None else track.crossed_s
        return TrackedItem(track.id, track.span, verdict, time_s, track.crossed_s is not None, (long_mm, short_mm))

    def _keep_learning(self, small_bgr: Array, scene: Scene | None, time_s: float) -> list[TrackedItem]:
        """Learning goes by belt travel, so a stopped belt and what stands on it are never learned."""
        view_mm = self.view.length_mm
        if self._doubted_belt and self._segmenter is None and self._still_looks:
            self._samples.clear()  # they show the pile, as the belt braked
        if self._samples and abs(self.belt_mm - self._samples[-1][1]) < SAMPLE_EVERY * view_mm:
            return []
        if self.trouble not in (None, Fault.BLIND) or (self._segmenter and self._segmenter.is_dark):
            self._learned_at_mm = self.belt_mm  # a covered or shifted lens is not a new belt
            if self._segmenter is None:
                self._samples.clear()
            return []
        self._samples.append((small_bgr, self.belt_mm, time_s))
        if self._segmenter is None:
            steps_mm = np.diff([sample[1] for sample in self._samples])
            travel_mm = np.minimum(steps_mm, view_mm / 2).sum()  # a stretch without frames teaches nothing
            enough = len(self._samples) == SAMPLES or travel_mm >= LEARN_OVER * view_mm
            if not enough or len(self._samples) < FEWEST_SAMPLES:
                return []
            # Only once: what is still there after a reset belongs to the machine. Long steps may match a pitch.
            is_telling = np.median(steps_mm) < 2 * SAMPLE_EVERY * view_mm and not self._doubted_belt
            if is_telling and shows_a_pile([sample[0] for sample in self._samples][-FEWEST_SAMPLES:]):
                self.saw_jam = self._doubted_belt = True
                self._samples.clear()
                return []
            return self._catch_up()
        if scene and abs(self.belt_mm - self._adapted_at_mm) >= ADAPT_EVERY * view_mm:
            self._segmenter.background.adapt(scene.comparison, scene.bare)
            self._adapted_at_mm = self.belt_mm
        since_mm = self.belt_mm - STUCK_AFTER * view_mm
        stuck = any(track.first_seen_at_mm < since_mm and not track.misses for track in self.tracker.tracks)
        if self._learned_at_mm < since_mm and (stuck or self._seen_until_mm < since_mm):
            self.learn_belt([sample[0] for sample in self._samples])
        return []

    def _catch_up(self) -> list[TrackedItem]:
        """Learns the belt, then goes through the same pictures again so that their cartons are recorded."""
        self.learn_belt([sample[0] for sample in self._samples])
        assert self._segmenter is not None
        sightings = []
        for small_bgr, belt_mm, time_s in self._samples:
            self.belt_mm = belt_mm
            if scene := self._segmenter.segment(small_bgr):
                self._track(scene, time_s)
                sightings += self._settle()
        return sightings


def _verdict(track: Track) -> Identification:
    verdict = identification_of(track.opinions)
    if track.moved or track.touching:
        return replace(verdict, product=None, reason=Reason.TOUCHING if track.touching else Reason.MOVED)
    return verdict


def _obstacle(track: Track) -> Obstacle:
    return Obstacle(track.span, track.id, track.moved)
