"""The vision core: frames go in, and one sighting comes out for each item."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from sorter.records import Array, Frame, Obstacle, Reason, Sighting, Span
from sorter.vision.background import Background
from sorter.vision.inspection import Inspection
from sorter.vision.motion import PictureMotion
from sorter.vision.pieces import other_piece
from sorter.vision.recognise import Recogniser, verdict_of
from sorter.vision.segment import MIN_ITEM_CELLS, Scene, Segmenter
from sorter.vision.track import Track, Tracker
from sorter.vision.view import BeltView

# Distances here are in views: shares of the length of belt that the camera sees.
# Where an item's middle is when it is cropped: near the axis, where walls show least. The last breaks a tie.
VIEWS_AT = (-0.04, 0.04, 0.08)
LOOK_EVERY, LOOK_EVERY_S = 0.035, 0.1  # whichever comes first
SAMPLE_EVERY = 1 / 16
ADAPT_EVERY = 1 / 4
LEARN_OVER = 1.5
STUCK_AFTER = 2.5  # nothing that rides the belt stays in view this long
SAMPLES = 24
FEWEST_SAMPLES = 6
REMEMBERED = 32  # obstacles kept after they have left the view


class Watcher:
    def __init__(self, view: BeltView, recogniser: Recogniser) -> None:
        self.view = view
        self.belt_mm = 0.0
        self.is_blind = False
        self.tracker = Tracker(view)
        self._recogniser = recogniser
        self._segmenter: Segmenter | None = None
        self._motion = PictureMotion(view.columns, view.cell_mm)
        self._samples: deque[tuple[Array, float, float]] = deque(maxlen=SAMPLES)  # picture, belt_mm, time_s
        self._learned_at_mm = self._adapted_at_mm = self._step_mm = 0.0
        self._passed: deque[Obstacle] = deque(maxlen=REMEMBERED)
        self._seen_until_mm = self._looked_at_s = -math.inf
        self._frame_shape: tuple[int, ...] = ()

    @property
    def knows_belt(self) -> bool:
        return self._segmenter is not None

    def learn_belt(self, small_pictures: Sequence[Array]) -> None:
        self._segmenter = Segmenter(self.view, Background(small_pictures))
        self._learned_at_mm = self._adapted_at_mm = self.belt_mm

    def see(self, frame: Frame, belt_mm: float | None) -> list[Sighting]:
        """`belt_mm` is the belt's position at the exposure. Without it, travel is taken from the picture."""
        if frame.image_bgr.shape != self._frame_shape:
            self.view.check_fits(frame.image_bgr)
            self._frame_shape = frame.image_bgr.shape
        if belt_mm is not None and self._is_too_soon(belt_mm, frame.time_s):
            return []
        self._looked_at_s = frame.time_s
        small_bgr = self.view.small_picture(frame.image_bgr)
        scene = self._segmenter.segment(small_bgr) if self._segmenter else None
        self.is_blind = self.knows_belt and scene is None
        measured = belt_mm is not None
        if belt_mm is None:
            belt_mm = self.belt_mm + (self._motion.travel_mm(scene, frame.time_s) if scene else 0)
        else:
            self._motion.forget()
        self._step_mm, self.belt_mm = belt_mm - self.belt_mm, belt_mm
        sightings = []
        if scene:
            seen = self._track(scene, frame.time_s)
            for track in seen:
                track.moved &= measured
                if self._wants_view(track):
                    self._inspect(track, frame, scene)
            sightings = self._settle()
        return sightings + self._keep_learning(small_bgr, scene, frame.time_s)

    def finish(self) -> list[Sighting]:
        """The items that are still in view, for when no more frames will come."""
        return [self._report(track) for track in self.tracker.tracks if track.hits > 1 and not track.reported]

    def obstacles(self) -> list[Obstacle]:
        """All that a gate must not touch: items, and belt that was not seen."""
        forgotten_mm = self._passed[0].span.tail_mm if self._passed else -math.inf
        return [
            Obstacle(Span(-math.inf, forgotten_mm)),
            *self._passed,
            *(_obstacle(track) for track in self.tracker.tracks if track.is_real),
            Obstacle(Span(self._seen_until_mm, math.inf)),
        ]

    def _is_too_soon(self, belt_mm: float, time_s: float) -> bool:
        """Work follows the belt, not the frame rate: a frame that shows hardly any new belt is passed over."""
        has_travelled = abs(belt_mm - self.belt_mm) >= LOOK_EVERY * self.view.length_mm
        return not has_travelled and 0 <= time_s - self._looked_at_s < LOOK_EVERY_S

    def _track(self, scene: Scene, time_s: float) -> list[Track]:
        # At the very ends of the view, too little of an item shows for it to be found, and tops lean out.
        half_mm = self.view.length_mm / 2 - (MIN_ITEM_CELLS + 2) * self.view.cell_mm
        half_mm *= 1 - self.view.parallax
        if self.belt_mm - half_mm > self._seen_until_mm:
            self._passed.append(Obstacle(Span(self._seen_until_mm, self.belt_mm - half_mm)))
        self._seen_until_mm = max(self._seen_until_mm, self.belt_mm + half_mm)
        return self.tracker.update(scene.blobs, self.belt_mm, time_s)

    def _has_all_views(self, track: Track) -> bool:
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
                frame.image_bgr, scene, track.blob, self.view, self._segmenter.background, self._recogniser
            )
            others = [t for t in self.tracker.tracks if t is not track and not (t.misses or t.reported)]
            if look.is_named or not (piece := other_piece(track, others, scene, self.view)):
                break
            self.tracker.join(track, piece)
        if look.spills_over() if look.is_named else not track.opinions and look.is_two():
            track.touching = True
        track.opinions.append(look.opinion)
        track.take_outline(look.corners_mm, self.view, is_sure=look.is_named)

    def _settle(self) -> list[Sighting]:
        """Reports the items that have passed the middle, and forgets those that have left."""
        sightings = []
        for track in list(self.tracker.tracks):
            ahead_mm = self.belt_mm - track.seen_at_mm
            has_left = not -2 < (track.back_mm + ahead_mm) / self.view.length_mm < 0.5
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
        """The wall of a tall carton lags behind its top as it leaves, and may pass for a new item there."""
        if track.crossed_s is not None or track.first_whole is not None:
            return False
        lead_mm, tail_mm = track.span
        known = (each.span for each in self.obstacles() if each.item_id not in (None, track.id))
        return any(span.lead_mm < tail_mm and span.tail_mm > lead_mm for span in known)

    def _report(self, track: Track) -> Sighting:
        track.reported = True
        verdict = verdict_of(track.opinions)
        for holds, reason in (
            (track.crossed_s is None, Reason.NO_VIEW),
            (track.touching, Reason.TOUCHING),
            (track.moved, Reason.MOVED),
        ):
            if holds:
                verdict = replace(verdict, product=None, reason=reason)
        return Sighting(track.id, track.span, verdict, track.crossed_s)

    def _keep_learning(self, small_bgr: Array, scene: Scene | None, time_s: float) -> list[Sighting]:
        """Learning goes by belt travel, so a stopped belt and what stands on it are never learned."""
        view_mm = self.view.length_mm
        if self._samples and abs(self.belt_mm - self._samples[-1][1]) < SAMPLE_EVERY * view_mm:
            return []
        self._samples.append((small_bgr, self.belt_mm, time_s))
        if self._segmenter and self._segmenter.is_dark:
            self._learned_at_mm = self.belt_mm  # a covered lens is not a new belt
        if self._segmenter is None:
            travel_mm = self.belt_mm - self._samples[0][1]
            enough = len(self._samples) == SAMPLES or travel_mm >= LEARN_OVER * view_mm
            return self._catch_up() if enough and len(self._samples) >= FEWEST_SAMPLES else []
        if scene and abs(self.belt_mm - self._adapted_at_mm) >= ADAPT_EVERY * view_mm:
            self._segmenter.background.adapt(scene.comparison, scene.bare)
            self._adapted_at_mm = self.belt_mm
        since_mm = self.belt_mm - STUCK_AFTER * view_mm
        stuck = any(track.first_seen_at_mm < since_mm and not track.misses for track in self.tracker.tracks)
        if self._learned_at_mm < since_mm and (stuck or self._seen_until_mm < since_mm):
            self.learn_belt([sample[0] for sample in self._samples])
        return []

    def _catch_up(self) -> list[Sighting]:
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


def _obstacle(track: Track) -> Obstacle:
    return Obstacle(track.span, track.id, track.moved)
