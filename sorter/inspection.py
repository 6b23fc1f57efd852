"""Wires vision to identification: frames go in, and each item comes out once, with its name or the reason for none."""

from collections.abc import Callable

from sorter.identify.identifier import Identifier
from sorter.records import Frame, Position, TrackedItem
from sorter.vision.pipeline import FrameResult, VisionPipeline


class Inspection:
    def __init__(self, vision: VisionPipeline, identifier: Identifier) -> None:
        self.vision, self.identifier = vision, identifier
        self.on_result: Callable[[FrameResult], object] | None = None

    def see(self, frame: Frame, position: Position) -> list[TrackedItem]:
        vision, identifier = self.vision, self.identifier
        if not vision.wants(frame, position):
            return []
        result = vision.process(frame, position)
        for crop in result.crops:
            vision.cropper.take_answer(crop, *identifier.examine(crop))
        items = [identifier.identified(item) for item in vision.take_passed()]
        identifier.keep_only({track.id for track in vision.tracker.tracks})
        if self.on_result:
            outlines = [
                each._replace(identification=identifier.so_far(each.item_id, each.is_touching))
                for each in result.outlines
            ]
            self.on_result(result._replace(outlines=outlines))
        return items

    def finish(self) -> list[TrackedItem]:
        """The items that are still in view, for when no more frames will come."""
        return [self.identifier.identified(item) for item in self.vision.finish()]
