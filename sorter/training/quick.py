"""Quick teaching: a model from photos and the shipped convolutions, with no training. Each product is taught alone."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sorter.config.product import strictest
from sorter.errors import BadInputError
from sorter.files import SHIPPED_FEATURES
from sorter.identify.artwork import Artwork
from sorter.identify.comparison import SUMMARY_SIZE, Comparer
from sorter.identify.model import (
    FORMAT_VERSION,
    ArtworkFacts,
    Card,
    Model,
    Output,
    Preprocessing,
    TemplateFacts,
    TwinFacts,
)
from sorter.identify.recognise import Recogniser
from sorter.records import Array
from sorter.training.artworks import are_different, learn_artworks
from sorter.training.dataset import DAMAGED, Listing, Taught, gathered
from sorter.training.faces import Face, Print
from sorter.training.photos import Photo
from sorter.training.product_classes import Advice, Method, ProductClass
from sorter.training.tolerances import tolerances_of, tolerances_without_print
from sorter.training.twin_groups import twin_groups

SQUARE_PX = 100
MOST_SUMMARIES, EXAMPLES = 200, 3
REFUSED_BY, LEAST_GOOD_MARGIN = 1.0, 0.5  # in log-odds


@dataclass(frozen=True)
class Options:
    false_reject_share: float = 0.01
    start: Model | None = None  # its products stay as they are, unless their photos have changed
    keep: Collection[str] = ()  # of its products, though they have no folder


def teach(listing: Listing, options: Options, on_product: Callable[[int, int], None]) -> Taught:
    start = options.start
    network_onnx = start.network_onnx if start else SHIPPED_FEATURES.read_bytes()
    comparer = Comparer(network_onnx)

    def artwork_of(face: Face) -> Artwork:
        assert face.print
        return Artwork(comparer, face.print.jpeg, face.print.varying_cells)

    def differ(one: Face, other: Face, warp: Array) -> bool:
        assert other.print
        return are_different(artwork_of(one), artwork_of(other).fine_print.picture_bgr, warp, other.print)

    sources = {name: _digest(paths) for name, paths in listing.paths.items()}
    kept = dict(_kept(listing, sources, options))
    method = Method(SQUARE_PX, "stretched", partial(learn_artworks, comparer), differ)
    dataset = gathered(listing, method, list(kept), on_product)
    classes, advice, outputs, summaries = dataset.classes, list(dataset.advice), [], []
    for each in classes:
        if start and each in kept:
            output, own_summaries = start.card.outputs[kept[each]], start.summaries[kept[each]]
        else:
            own_summaries = _summaries(each, comparer, artwork_of)
            output = _learned(each, own_summaries, listing.folder, options.false_reject_share, advice)
        outputs.append(_as_listed(output, each, listing, sources))
        summaries.append(own_summaries)
    facts = [face.artwork for output in outputs for face in output.templates if face.artwork]
    faces = dict(zip((face for each in classes for face in each.faces), facts, strict=True))
    twins = twin_groups(faces, start.twins if start else [], dataset.alike, artwork_of)
    probes_bgr = np.random.default_rng(0).integers((90, 160, 256), size=(1, 10, 10, 3), dtype=np.uint8)
    probes_bgr = probes_bgr.repeat(SQUARE_PX // 10, 1).repeat(SQUARE_PX // 10, 2)
    card = Card(
        version=FORMAT_VERSION,
        outputs=outputs,
        preprocessing=Preprocessing(size_px=SQUARE_PX, levels="unit"),
        probe_logits=comparer.logits(list(probes_bgr)).tolist(),
        recipe={},
        fingerprints=[],
        refused_photos=len(listing.refused),
        seed=0,
        false_reject_share=options.false_reject_share,
        twins=[TwinFacts(places_xy=each.places_xy.tolist(), patch_xy=each.patch_xy.tolist()) for each in twins],
    )
    templates = [[face.template for face in each.faces] for each in classes]
    jpegs = [[artwork_of(face).jpeg for face in each.faces] for each in classes]
    model = Model(card, network_onnx, templates, probes_bgr, jpegs, summaries, twins)
    if DAMAGED in sources:
        advice.append(Advice("weak", "Quick teaching turns many good cartons away here. Use --recipe damage-resnet."))
    advice += _refuse(model, dataset.refused)
    if lost := [name for name in options.keep if name not in card.products]:
        raise BadInputError(f"{lost[0]} shares its artwork with a product that has changed. Give its photos too.")
    dropped = [each for index, each in enumerate(start.card.outputs) if index not in kept.values()] if start else []
    renewed = {name for each in dropped for name in each.sizes_mm}
    renewed |= {name for each in classes if each not in kept for name in each.sizes_mm}
    changed = [name for name in listing.paths if name in renewed]
    teachings = [output.teaching for output in outputs if output.teaching]
    held_out, named = sum(each.held_out for each in teachings), sum(each.held_out_named for each in teachings)
    return Taught(model, changed, sum(len(each.fingerprints) for each in teachings), held_out, named, advice)


def _digest(paths: Sequence[Path]) -> str:
    """It does not depend on names, so a product that was renamed is not taught again."""
    try:
        digests = sorted(hashlib.sha256(path.read_bytes()).digest() for path in paths)
    except OSError as error:
        raise BadInputError(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from error
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def _kept(listing: Listing, sources: Mapping[str, str], options: Options) -> Iterator[tuple[ProductClass, int]]:
    """The outputs of the starting model that need no teaching."""
    if not (start := options.start):
        return
    name_of = {source: name for name, source in sources.items()}
    for index, output in enumerate(start.card.outputs):
        assert output.teaching
        names = [name_of[source] for source in output.teaching.sources if source in name_of]
        if not (names or output.sizes_mm.keys() & sources.keys()):
            sizes_mm = {name: size_mm for name, size_mm in output.sizes_mm.items() if name in options.keep}
        elif len(names) == len(output.teaching.sources) and options.false_reject_share == start.card.false_reject_share:
            sizes_mm = {name: listing.files[name].lying_mm for name in names}
        else:
            continue
        faces = [
            Face(
                template,
                [],
                [],
                facts.artwork.areas,
                [],
                1,
                Print(jpeg, facts.artwork.length_px, facts.artwork.varying_cells, {}),
                facts.artwork.photos,
            )
            for template, facts, jpeg in zip(
                start.templates[index], output.templates, start.artworks_jpeg[index], strict=True
            )
            if facts.artwork
        ]
        # A twin that was removed stays with no name, so that it is rejected rather than taken for the other.
        is_removed_twin = not output.sizes_mm and any(
            each.artwork and each.artwork.twins is not None for each in output.templates
        )
        if sizes_mm or is_removed_twin:
            yield ProductClass(sizes_mm, [], faces), index


def _summaries(product_class: ProductClass, comparer: Comparer, artwork_of: Callable[[Face], Artwork]) -> Array:
    """Of its faces, or of its photos if it has no fixed print."""
    photos = product_class.photos[:: 1 + len(product_class.photos) // MOST_SUMMARIES]
    rows = [artwork_of(face).description.summary for face in product_class.faces]
    return np.reshape(rows or [comparer.summary_of(photo.square_bgr) for photo in photos], (-1, SUMMARY_SIZE))


def _learned(product_class: ProductClass, summaries: Array, folder: Path, share: float, advice: list[Advice]) -> Output:
    faces, name = product_class.faces, product_class.name
    figures = {photo: each for face in faces if face.print for photo, each in face.print.figures.items()}
    threshold, teaching, failing = (
        tolerances_of(figures, share) if faces else tolerances_without_print(summaries, share)
    )
    teaching.fingerprints = [photo.fingerprint for photo in product_class.photos]
    advice += [
        Advice("odd", f"{photo.path} differs from the other photos of {name}, and would be rejected.")
        for photo in failing
    ]
    if any(face.print and face.print.varying_cells for face in faces):
        advice.append(
            Advice("varies", f"A part of {name} differs from photo to photo, as a date does. It is not checked.")
        )
    templates = [
        TemplateFacts(
            aspect=face.template.aspect,
            limit=face.template.limit,
            usual_mismatch=face.template.usual_mismatch,
            artwork=ArtworkFacts(
                photos=face.count,
                length_px=face.print.length_px,
                examples=[str(Path(*photo.path.relative_to(folder).parts[1:])) for photo in face.photos[:EXAMPLES]],
                areas=np.round(face.areas[:: 1 + len(face.areas) // 40], 4).tolist(),
                varying_cells=face.print.varying_cells,
            ),
        )
        for face in faces
        if face.print
    ]
    return Output(sizes_mm=product_class.sizes_mm, threshold=threshold, templates=templates, teaching=teaching)


def _as_listed(output: Output, product_class: ProductClass, listing: Listing, sources: Mapping[str, str]) -> Output:
    """With today's names, sizes and rules. Products that share artwork get the strictest of theirs."""
    output = output.model_copy(update={"sizes_mm": product_class.sizes_mm}, deep=True)
    assert output.teaching
    if names := [name for name in product_class.sizes_mm if name in sources]:
        files = [listing.files[name] for name in names]
        output.teaching.sources = [sources[name] for name in names]
        output.teaching.rules = strictest(files)
    return output


def _refuse(model: Model, photos: Sequence[Photo]) -> list[Advice]:
    """Raises the threshold of each product that one of the photos passes for, as far as its own photos allow."""
    advice, recogniser = [], Recogniser(model) if photos else None
    for photo in photos:
        assert recogniser
        result = recogniser.look(photo.face_bgr())
        output = model.card.outputs[result.output]
        assert output.teaching
        if result.margin >= 0 and result.differing <= 1:
            most = max(output.threshold, output.teaching.usual_score - LEAST_GOOD_MARGIN)
            output.threshold = min(most, output.threshold + result.margin + REFUSED_BY)
            recogniser = Recogniser(model)
            if recogniser.look(photo.face_bgr()).margin >= 0:
                name = " / ".join(output.sizes_mm)
                advice.append(Advice("alike", f"{photo.path} passes for {name}. Teach it as a product with no lane."))
    return advice
