"""Names a crop with a quickly taught model. A sketch proposes a face, and the network compares the crop with it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sorter.identify import limits
from sorter.identify.align import SKETCH_PX, Fit, shrunk, sketch, turned_sketches
from sorter.identify.artwork import Artwork, Comparison, mask_in
from sorter.identify.comparison import Comparer
from sorter.identify.model import Model, Teaching
from sorter.identify.opinion import Opinion, Restoration
from sorter.identify.preprocess import upright
from sorter.identify.runtime import proven
from sorter.identify.template import Match, Template
from sorter.records import Array

HOPELESS = -3 * limits.HOPELESS_LOG_ODDS


class TaughtFace(NamedTuple):
    output: int
    threshold: float
    teaching: Teaching
    template: Template
    artwork: Artwork
    twins: int | None
    twin: int
    to_face: Array


def score_of(other_share: float) -> float:
    """On the scale of log-odds."""
    return -limits.OTHER_WEIGHT * math.log(other_share / limits.FAINT_OTHER_SHARE + 1)


def distance_of(summary: Array, taught: Array) -> float:
    """From the nearest of a product's photos."""
    return float(1 - np.sort(taught @ summary)[-limits.NEAREST_PHOTOS :].mean()) + limits.LEAST_DISTANCE / 4


def score_at(distance: float, usual_distance: float) -> float:
    return -limits.DISTANCE_WEIGHT * math.log(distance / usual_distance)


class QuickNamer:
    def __init__(self, model: Model) -> None:
        self._model, self._comparer = model, proven(model, lambda: Comparer(model.network_onnx))
        self._faces: list[TaughtFace] = []
        self._ready: dict[Artwork, int] = {}  # their pixels, the last used last
        self._groups: defaultdict[int | None, list[TaughtFace]] = defaultdict(list)
        for index, output in enumerate(model.card.outputs):
            for facts, template, jpeg in zip(
                output.templates, model.templates[index], model.artworks_jpeg[index], strict=True
            ):
                assert facts.artwork and output.teaching
                artwork = Artwork(self._comparer, jpeg, facts.artwork.varying_cells)
                place = facts.artwork.twins, facts.artwork.twin, np.array(facts.artwork.to_face, float)
                self._faces.append(TaughtFace(index, output.threshold, output.teaching, template, artwork, *place))
                self._groups[facts.artwork.twins].append(self._faces[-1])
        self._unprinted = [index for index, own in enumerate(model.templates) if not own]
        self._sketches = np.array([sketch(face.template.picture_bgr) for face in self._faces])
        self._summaries = np.array(
            [row for own, rows in zip(model.templates, model.summaries, strict=True) if own for row in rows]
        )

    def opinion(self, crop_bgr: Array, in_haste: bool, restored_as: Restoration | None) -> Opinion:
        square_bgr = upright(crop_bgr, self._model.card.preprocessing.size_px)
        if restored_as:
            face = next(face for face in self._faces if face.template is restored_as.template)
            match = face.template.match(square_bgr)
            return _opinion(
                face, match, face.artwork.compare(crop_bgr, match.fit.warp, face.teaching.rules), restored_as
            )
        opinions = self._by_sketch(crop_bgr, square_bgr, in_haste)
        if not (in_haste and self._faces) and not any(map(_is_this_face, opinions)):
            opinions = self._by_summary(crop_bgr, square_bgr, opinions)
        best = max(opinions, key=_standing, default=Opinion(0, HOPELESS))
        rivals = [self._margin_beside(each, best) for each in opinions if self._differ(each.output, best.output)]
        return best._replace(lead=min(best.lead, best.margin - max(rivals, default=-math.inf)))

    def _margin_beside(self, rival: Opinion, best: Opinion) -> float:
        """What is allowed to cover the best may hide what tells the two apart, so the rival is allowed it too."""
        if best.comparison and rival.comparison and best.comparison.is_excused:
            other = replace(rival.comparison, rules=best.comparison.rules).other
            return score_of(other) - self._model.card.outputs[rival.output].threshold
        return rival.margin if rival.differing <= 1 else -math.inf

    def templates_like(self, photo_bgr: Array) -> list[Template]:
        return [face.template for face in self._like(self._comparer.summary_of(photo_bgr))]

    def _differ(self, one: int, other: int) -> bool:
        """Products that were merged have two outputs until they are taught again."""
        outputs = self._model.card.outputs
        return outputs[one].sizes_mm.keys() != outputs[other].sizes_mm.keys()

    def _like(self, summary: Array) -> list[TaughtFace]:
        order: list[int] = np.argsort(-self._summaries @ summary).tolist() if self._faces else []
        return [self._faces[index] for index in order[: limits.MOST_FACES_TRIED]]

    def _by_sketch(self, crop_bgr: Array, square_bgr: Array, in_haste: bool) -> list[Opinion]:
        """More faces are tried only while the answer is open, and they look nearly as likely."""
        opinions: list[Opinion] = []
        for face in self._proposals(square_bgr):
            opinion, is_whole = self._judged(face, crop_bgr, square_bgr)
            opinions.append(opinion)
            is_same = bool(opinion.match and opinion.match.area < limits.WHOLE_SHARE and _is_found(opinion))
            is_clear = is_whole and (is_same or (opinion.margin >= limits.CLEAR_LOG_ODDS and opinion.differing <= 1))
            if in_haste or is_clear or len(opinions) == limits.MOST_FACES_TRIED:
                break
        return opinions

    def _proposals(self, square_bgr: Array) -> Iterator[TaughtFace]:
        """One of each group of twins."""
        if not self._faces:
            return
        likeness = (turned_sketches(shrunk(square_bgr, SKETCH_PX)) @ self._sketches.T).max(axis=0)
        likely = np.flatnonzero(likeness > max(limits.LEAST_LIKENESS, likeness.max() - limits.NEARLY_AS_LIKE))
        groups = set()
        for face in (self._faces[index] for index in likely[np.argsort(-likeness[likely])]):
            if face.twins is None or face.twins not in groups:
                groups.add(face.twins)
                yield face

    def _by_summary(self, crop_bgr: Array, square_bgr: Array, tried: list[Opinion]) -> list[Opinion]:
        """For a crop that is cut badly or at an angle, and for what has no fixed print. The best guess comes first."""
        summary, model = self._comparer.summary_of(crop_bgr), self._model
        opinions = tried
        for face in self._like(summary)[:1]:
            own = [each for each in tried if each.template is face.template]
            others = [each for each in tried if each.template is not face.template]
            opinions = (own or [self._judged(face, crop_bgr, square_bgr)[0]]) + others
        nearest = sorted((distance_of(summary, model.summaries[index]), index) for index in self._unprinted)
        if nearest and not any(map(_is_found, opinions)):
            (distance, index), rival = nearest[0], nearest[1][0] if nearest[1:] else math.inf
            output = model.card.outputs[index]
            assert output.teaching
            margin = score_at(distance, output.teaching.usual_distance) - output.threshold
            opinions.append(Opinion(index, margin, limits.DISTANCE_WEIGHT * math.log(rival / distance)))
        return opinions

    def _judged(self, face: TaughtFace, crop_bgr: Array, square_bgr: Array) -> tuple[Opinion, bool]:
        """Or the twin of it that the crop shows. Also says whether all of the face could be seen."""
        fit = face.template.aligner.fit(square_bgr)
        if face.twins is not None and fit.correlation > limits.LEAST_CORRELATION:
            zoom = face.artwork.fine_print.zoom_for(crop_bgr)
            twin = self._model.twins[face.twins].choose(crop_bgr, fit.warp @ face.to_face, zoom)
            face, fit = self._twin_of(face, fit, twin)
        match = face.template.match(square_bgr, fit)
        if fit.correlation < limits.LEAST_FIT_CORRELATION or match.misprint > limits.MOST_MISPRINT:
            return Opinion(face.output, HOPELESS, template=face.template, match=match, has_own_print=False), False
        comparison, lead = face.artwork.compare(crop_bgr, fit.warp, face.teaching.rules), math.inf
        if face.twins is not None:
            if comparison.laid.worst_loss > limits.OTHER_TWIN_LOSS:
                face, fit, comparison = self._best_twin(face, fit, comparison, crop_bgr)
                match = face.template.match(square_bgr, fit)
            lead = self._lead(face, comparison)
        opinion = _opinion(face, match, comparison, None)
        has_own_print = opinion.has_own_print and lead >= limits.LEAST_LEAD_LOG_ODDS
        is_whole = comparison.covered.mean() < limits.WHOLE_SHARE and not comparison.is_excused
        self._note_use(face.artwork)
        return opinion._replace(lead=lead, has_own_print=has_own_print), is_whole

    def _note_use(self, artwork: Artwork) -> None:
        """Hundreds of faces, all ready for use, would fill the memory."""
        self._ready.pop(artwork, None)
        self._ready[artwork] = artwork.fine_print.picture_bgr.size // 3
        if sum(list(self._ready.values())) > limits.MOST_READY_PIXELS:
            oldest = next(iter(self._ready.copy()))
            self._ready.pop(oldest, None)
            oldest.put_away()

    def _twin_of(self, face: TaughtFace, fit: Fit, twin: int) -> tuple[TaughtFace, Fit]:
        other = self._groups[face.twins][twin]
        return other, Fit(fit.warp @ face.to_face @ np.linalg.inv(other.to_face), fit.correlation)

    def _best_twin(
        self, face: TaughtFace, fit: Fit, comparison: Comparison, crop_bgr: Array
    ) -> tuple[TaughtFace, Fit, Comparison]:
        """A crop lies badly on the wrong twin, just where they differ. So the next likeliest are laid out too."""
        assert face.twins is not None
        leads = self._model.twins[face.twins].leads(comparison.laid, face.to_face, face.twin)
        likeliest = [twin for twin in np.argsort(leads).tolist() if twin != face.twin and leads[twin] < 0.5]
        tried = [(face, fit, comparison)]
        for twin, its_fit in (self._twin_of(face, fit, each) for each in likeliest[: limits.MOST_FACES_TRIED - 1]):
            tried.append((twin, its_fit, twin.artwork.compare(crop_bgr, its_fit.warp, twin.teaching.rules)))
        return min(tried, key=lambda each: float(np.square(each[2].laid.losses).sum()))

    def _lead(self, face: TaughtFace, comparison: Comparison) -> float:
        """Over the twins that are other products."""
        assert face.twins is not None
        covers = comparison.covered, comparison.unread, comparison.reading.covered
        leads = self._model.twins[face.twins].leads(comparison.laid, face.to_face, face.twin, covers)
        is_rival = [self._differ(each.output, face.output) for each in self._groups[face.twins]]
        return limits.TWIN_WEIGHT * float(leads[is_rival].min(initial=math.inf))


def _opinion(face: TaughtFace, match: Match, comparison: Comparison, restored_as: Restoration | None) -> Opinion:
    teaching, cells = face.teaching, comparison.cells
    marks = (match.differing | match.blemish).view(bool) & ~mask_in(comparison.allowed, match.differing.shape)
    by_pixels, by_network = float(marks.mean()) / face.template.limit, comparison.damage / teaching.damage_limit
    if restored_as:  # strong glare or sun leaves traces, and the network vouches that they are no damage
        by_pixels /= float(np.clip(restored_as.spoilt * limits.TRACE_SHARE, 1, limits.MOST_TRACES))
    # Where both are keen, half a sign from each is enough.
    differing = max(by_pixels, by_network + by_pixels * (face.template.limit < limits.KEEN_LIMIT))
    margin, has_own_print = score_of(comparison.other) - face.threshold, not teaching.rules.small_print
    if by_pixels <= 1:  # the network's marks are coarser, so they show only what the pixels have missed
        marks = mask_in((cells.other + cells.damage + cells.label > 0.5) & ~comparison.unread, marks.shape)
    if teaching.rules.small_print and not restored_as and comparison.other < limits.MOST_OTHER_SHARE:
        margin = min(margin, teaching.misprint_limit - comparison.misprint)
        has_own_print = comparison.misprint <= teaching.misprint_limit
        marks = marks if marks.any() else mask_in(comparison.reading.misprint > teaching.misprint_limit, marks.shape)
    if max(comparison.covered.mean(), comparison.unread.mean()) > limits.MOST_DIFFERING_SHARE:
        margin = min(margin, -1)
    is_covered = comparison.covered.mean() > max(comparison.other, limits.WHOLE_SHARE)
    is_alike = margin >= 0 or (match.could_be and is_covered and not comparison.is_sister)
    shown = marks.view(np.uint8) if match.could_be else None
    return Opinion(
        face.output, margin, math.inf, is_alike, face.template, match, differing, shown, has_own_print, comparison
    )


def _is_found(opinion: Opinion) -> bool:
    """The crop shows that face or a sister's, whatever its state."""
    return opinion.margin >= 0 or bool(opinion.match and opinion.match.fit.correlation > limits.GOOD_FIT_CORRELATION)


def _is_this_face(opinion: Opinion) -> bool:
    """And not a sister's, which a sketch may have put first."""
    return _is_found(opinion) and not (opinion.comparison and opinion.comparison.other > limits.SISTER_SHARE)


def _standing(opinion: Opinion) -> tuple[bool, float]:
    """Among faces that were not found, the first is the best guess."""
    is_guess = not (_is_found(opinion) or opinion.is_alike)
    return opinion.margin >= 0 and opinion.differing <= 1, -math.inf if is_guess else opinion.margin
