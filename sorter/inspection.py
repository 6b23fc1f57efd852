"""Wires vision to identification: frames go in, and each item comes out once, with its name or the reason for none.

An error on an item's crop rejects that item. An error on a whole frame makes it a lost frame, so that belt which no
other frame shows counts as occupied.
"""

import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

from sorter.faults import Fault
from sorter.identify.identifier import Identifier
from sorter.records import Frame, Identification, Position, Reason, Span, TrackedItem
from sorter.vision.pipeline import FrameResult, VisionPipeline

BLIND_AFTER_S = 2.0  # of frames that all fail
FAILED = Identification(None, Reason.ERROR)


class Inspection:
    def __init__(self, vision: VisionPipeline, identifier: Identifier) -> None:
        self.vision, self.identifier = vision, identifier
        self.on_result: Callable[[FrameResult], object] | None = None
        self.on_error: Callable[[Exception], object] = _warn
        self._failed: set[int] = set()  # items
        self._missed: set[int] = set()  # items that were in view when a frame failed
        self._failing_since: tuple[float, float] | None = None  # the time, and the belt at the last look before
        self._unseen_ids = count(-1, -1)  # the tracker's count up

    def see(self, frame: Frame, position: Position) -> list[TrackedItem]:
        vision, result, items = self.vision, None, []
        if not vision.wants(frame, position):
            return []
        before = vision.position
        with self._guarded():
            result = vision.process(frame, position)
        while vision.cropper.errors:
            self._fail(*vision.cropper.errors.popitem())
        for crop in result.crops if result else ():
            with self._guarded(crop.item_id):
                vision.cropper.take_answer(crop, *self.identifier.examine(crop))
        with self._guarded():
            items = list(map(self._identified, vision.take_passed()))
        in_view = {track.id for track in vision.tracker.tracks}
        self.identifier.keep_only(in_view)
        self._failed &= in_view
        self._missed = self._missed & in_view if result else in_view
        if result is None:
            vision.position = before  # it was no look
            self._failing_since = self._failing_since or (frame.time_s, before.belt_mm)
            if frame.time_s - self._failing_since[0] > BLIND_AFTER_S:
                vision.camera_fault = Fault.BLIND
            return items
        with self._guarded():
            self._show(result)
        return items + self._passed_unseen(frame.time_s, position.belt_mm)

    def finish(self) -> list[TrackedItem]:
        """The items that are still in view, for when no more frames will come."""
        return list(map(self._identified, self.vision.finish()))

    @contextmanager
    def _guarded(self, item_id: int | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 - one odd picture must not end the sorting
            self._fail(item_id, error)

    def _fail(self, item_id: int | None, error: Exception) -> None:
        if item_id is not None:
            self._failed.add(item_id)
        self.on_error(error)

    def _identified(self, item: TrackedItem) -> TrackedItem:
        with self._guarded(item.id):
            item = self.identifier.identified(item)
        was_missed = item.id in self._missed and item.identification.reason in (Reason.NO_VIEW, Reason.MOVED)
        return replace(item, identification=FAILED) if was_missed or item.id in self._failed else item

    def _passed_unseen(self, time_s: float, belt_mm: float) -> list[TrackedItem]:
        """What made every frame fail on its whole way through the view has no track, but it gets a record."""
        if self._failing_since is None:
            return []
        (since_s, since_mm), self._failing_since = self._failing_since, None
        tracker, half_mm = self.vision.tracker, self.vision.view.length_mm / 2
        span = Span(since_mm + half_mm, belt_mm - half_mm)
        recorded = (each.span for each in (*tracker.tracks, *tracker.passed) if each.is_sure and each.has_ridden)
        if span.lead_mm >= span.tail_mm or any(lead < span.tail_mm and span.lead_mm < tail for lead, tail in recorded):
            return []
        size_mm = (span.tail_mm - span.lead_mm, 0.0)
        return [TrackedItem(next(self._unseen_ids), span, FAILED, (since_s + time_s) / 2, size_mm=size_mm)]

    def _show(self, result: FrameResult) -> None:
        if self.on_result:
            so_far = self.identifier.so_far
            outlines = [
                each._replace(
                    identification=FAILED if each.item_id in self._failed else so_far(each.item_id, each.is_touching)
                )
                for each in result.outlines
            ]
            self.on_result(result._replace(outlines=outlines))


def _warn(error: Exception) -> None:
    warnings.warn("".join(traceback.format_exception(error)), RuntimeWarning, stacklevel=1)
