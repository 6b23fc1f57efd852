"""The command for recordings: replay."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from sorter.cli.common import (
    AsJson,
    ModelFile,
    Pictures,
    corners,
    load_recogniser,
    print_json,
    save_evidence,
)
from sorter.errors import BadInputError


def replay(
    video: Annotated[Path, typer.Argument(help="A video file, a folder of frames, or a black box.")],
    belt: Annotated[
        str | None,
        typer.Option(
            metavar="CORNERS",
            help="Eight numbers: the belt's corners in pixels, starting with the two where cartons enter. "
            "Without it, the belt fills the picture and runs to the right.",
        ),
    ] = None,
    model: ModelFile = None,
    annotate: Annotated[Path | None, typer.Option(help="Write a video with outlines and names.")] = None,
    pictures: Pictures = None,
    fps: Annotated[float, typer.Option(min=0.1, max=10_000, help="The frame rate of a folder.")] = 30,
    as_json: AsJson = False,
) -> None:
    """Run a video or a folder of frames through the station, with no PLC."""
    from sorter.devices.video import Recording, video_writer
    from sorter.files import PICTURE_SUFFIXES
    from sorter.harness.replay import replay as run_replay
    from sorter.vision.view import BeltView

    if annotate and annotate.resolve() == video.resolve():
        raise BadInputError("--annotate would replace the video itself. Give another name.")
    if video.suffix == ".blackbox":
        _replay_black_box(video, model, annotate, pictures, as_json)
        return
    if video.suffix.lower() in PICTURE_SUFFIXES - {".gif"} and video.is_file():
        raise BadInputError(f"{video} is one picture. Give a video or a folder of frames, or use `sorter classify`.")
    recording = Recording(video, fps)
    height, width = recording.first_bgr.shape[:2]
    view = BeltView.unmeasured(corners("--belt", belt or f"0,0,0,{height - 1},{width - 1},{height - 1},{width - 1},0"))
    recogniser = load_recogniser(model)
    items = named = 0
    with ExitStack() as stack:
        write = (
            stack.enter_context(video_writer(annotate, recording.frames_per_s, (width, height))) if annotate else None
        )
        for item in run_replay(recording, view, recogniser, write):
            items, named = items + 1, named + (item.identification.product is not None)
            save_evidence(pictures, item.id, item.identification)
            time_s = round(item.time_s, 3)
            if as_json:
                print_json({"id": item.id, "time_s": time_s} | item.identification.as_json())
            else:
                print(f"{time_s:8.2f} s  item {item.id}: {item.identification}")
    print(f"Items that crossed the middle: {items}. Named: {named}.", file=sys.stderr)
    if not items:
        print(
            "Only items that run from the first two corners of --belt count; by default, left to right.",
            file=sys.stderr,
        )


def _replay_black_box(
    path: Path, model: Path | None, annotate: Path | None, pictures: Path | None, as_json: bool
) -> None:
    from sorter.devices.video import video_writer
    from sorter.harness.blackbox import replay_black_box
    from sorter.journal.blackbox import KeptLook, unpack
    from sorter.service.loading import model_name

    saved = unpack(path)
    circumstances = saved.contents.circumstances
    own_model, damage_model = (
        Path(file) if (file := circumstances.station.get(key)) else None for key in ("model", "damage_model")
    )
    recogniser = load_recogniser(model or own_model, damage_model)
    if model_name(model or own_model) != circumstances.model:
        print(f"The station ran another model, {circumstances.model}. Give it with --model.", file=sys.stderr)
    items = same = 0
    with ExitStack() as stack:
        size_px = next((event.size_px for event in saved.contents.events if isinstance(event, KeptLook)), None)
        write = stack.enter_context(video_writer(annotate, 30, size_px)) if annotate and size_px else None
        for replayed in replay_black_box(saved, recogniser, write):
            item, decision = replayed.outcome.item, replayed.outcome.decision
            items, same, time_s = items + 1, same + replayed.is_same, round(replayed.time_s, 3)
            save_evidence(pictures, item.id, item.identification)
            lane, reason = (decision, None) if isinstance(decision, int) else (None, decision)
            if as_json:
                fate = {"lane": lane, "reason": reason, "as_recorded": replayed.is_same}
                print_json({"id": item.id, "time_s": time_s} | item.identification.as_json() | fate)
            else:
                was = replayed.recorded
                other = (
                    f"  (the station: {was.product or '?'}, {was.decision})"
                    if was
                    else "  (the station had not decided)"
                )
                where = f"lane {lane}" if lane else f"reject: {reason}"
                product = item.identification.product or "?"
                print(f"{time_s:8.2f} s  {product:28} {where}{'' if replayed.is_same else other}")
    print(f"Items: {items}. Decided as the station did: {same}.", file=sys.stderr)
