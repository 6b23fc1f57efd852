"""When each item is cropped, and what its identification tells about its outline."""

from sorter.records import Array
from sorter.vision import limits
from sorter.vision.crop import Crop, Scene
from sorter.vision.track import Track
from sorter.vision.tracker import Tracker
from sorter.vision.view import BeltView


class Cropper:
    def __init__(self, view: BeltView, tracker: Tracker) -> None:
        self._view, self._tracker = view, tracker
        self.errors: dict[int, Exception] = {}  # by item, for the caller to take

    def crops(self, scene: Scene, step_mm: float) -> list[Crop]:
        """Those that are due. `step_mm` is the belt's travel since the last look."""
        crops = []
        for track in self._tracker.just_seen():
            if track.is_reported or not (track.crops_left and track.sure_hits and track.detection.is_whole):
                continue
            if self._is_due(track, step_mm):
                number, track.crops_left = len(limits.CROPS_AT_VIEWS) - track.crops_left, track.crops_left - 1
                try:
                    crop = Crop(track.id, number, self._tracker.with_group(track), scene, self._view, track.early)
                except Exception as error:  # noqa: BLE001 - it costs this item, and no other
                    self.errors[track.id] = error
                    continue
                crops.append(crop)
                if track.size_mm is None:
                    track.size_mm = crop.sides_mm
                    self._note_corners(track, crop)
            elif track.size_mm is None:
                self._keep_early(track, scene)
        return crops

    def take_answer(self, crop: Crop, face_xy: Array | None, is_named: bool, is_enough: bool) -> None:
        """`face_xy` is where a known face lies in the crop, in shares of its sides. It may be tighter than the crop."""
        track = next((track for track in self._tracker.tracks if track.id == crop.item_id), None)
        if track is None:  # another answer has shown it to be a part of that item
            return
        track.unevenness_log = 0 if is_named else max(track.unevenness_log, crop.unevenness_log)
        spill = 0.0
        if face_xy is not None:
            face_mm = crop.to_mm(face_xy)
            if is_named:
                self._tracker.join_within(track, face_mm)
            spill = crop.spill(face_xy, track.detection)
            track.spills |= is_named and (spill > 1 or crop.has_plain_box_beside(face_xy))
            track.seems_several |= spill > 1
            track.has_one_face |= spill <= 1
            track.is_named_whole |= is_named and spill <= 1
            # The detector may have missed a part that has the belt's colour.
            places_mm = [
                track.last.belt_mm - face_mm[:, 0].astype(float) * share for share in (1, 1 - self._view.parallax)
            ]
            track.lead.widen(float(max(map(min, places_mm))))
            track.tail.widen(float(min(map(max, places_mm))))
        if is_enough and (crop.number or spill <= limits.CLEAR_SPILL_SHARE):
            track.crops_left = 0

    def _note_corners(self, track: Track, crop: Crop) -> None:
        """The crop's outline is fitted to the full picture, so it has the sharp corners that a detection lacks."""
        along_mm, found, cell_mm = crop.corners_mm[:, 0].tolist(), crop.detection, self._view.cell_mm
        for end, cut_mm in ((track.lead, max(along_mm) - found.front_mm), (track.tail, found.back_mm - min(along_mm))):
            end.rounded_mm = min(max(0, cut_mm - cell_mm), cell_mm)

    def _is_due(self, track: Track, step_mm: float) -> bool:
        if track.middle_mm >= 0 and track.crossed_s is None:  # it appeared past the middle
            return False
        front_next_mm = track.detection.front_mm + step_mm / (1 - self._view.parallax) + self._view.cell_mm
        is_last_chance = track.middle_mm > 0 and front_next_mm > self._view.length_mm / 2
        due_mm = limits.CROPS_AT_VIEWS[-track.crops_left] * self._view.length_mm
        return is_last_chance or track.middle_mm + step_mm / 2 >= due_mm

    def _keep_early(self, track: Track, scene: Scene) -> None:
        last_mm = track.early[-1][0].back_mm if track.early else -self._view.length_mm
        if track.detection.back_mm - last_mm > limits.EARLY_CROP_EVERY_VIEWS * self._view.length_mm:
            track.early = [*track.early[: limits.EARLY_CROPS - 1], (track.detection, scene)]
