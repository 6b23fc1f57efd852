"""The shipped model, through the commands that use it."""

import json
import os
import re
import zipfile
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import TRAINED_MODEL, json_lines, make_run, refusal, sorter
from PIL import Image

from sorter.errors import BadInputError
from sorter.evaluation.measure import Rate, turned
from sorter.files import SHIPPED_MODEL, read_picture, write_picture
from sorter.identify.model import read_model, write_model
from sorter.identify.recognise import CropResult, Recogniser, identification_of
from sorter.identify.runtime import Int8Network
from sorter.records import Evidence, Reason
from sorter.sim.catalogue import ARTWORK, drawn_catalogue
from sorter.sim.damage import KINDS, Damage
from sorter.sim.photos import photograph, write_photos
from sorter.training.photos import load_photos
from sorter.training.threshold import fit_threshold

CATALOGUE = drawn_catalogue()


def photo_of(name, seed=0, damage=None):
    artwork = read_picture(ARTWORK / f"{name}.png")
    return photograph(damage.on(artwork) if damage else artwork, np.random.default_rng(seed))


@pytest.mark.parametrize("angle_deg", [0, 20, 45, 90, 180, 300])
def test_taught_cartons_are_named_at_any_angle_and_sisters_are_not(recogniser, angle_deg):
    for product in CATALOGUE.taught + CATALOGUE.untaught:
        named = recogniser.look_at_photo(turned(photo_of(product.name), angle_deg)).product
        assert named == (product.name if product in CATALOGUE.taught else None)


@pytest.mark.parametrize("kind", KINDS)
def test_damage_is_rejected_and_marked_where_it_is(recogniser, kind):
    damage = Damage(kind, 0.06, seed=3)
    result = recogniser.look(photo_of("peach", damage=damage))
    assert result.reason in (Reason.DAMAGED, Reason.UNKNOWN)
    artwork = read_picture(ARTWORK / "peach.png")
    hit = cv2.rotate(cv2.absdiff(artwork, damage.on(artwork)).max(axis=2), cv2.ROTATE_90_CLOCKWISE) > 0
    outlines = [(outline * hit.shape[::-1]).astype(np.int32) for outline in result.evidence.differences]
    marked = cv2.fillPoly(np.zeros(hit.shape, np.uint8), outlines, 1) > 0
    assert marked.sum() > hit.sum() / 5
    assert (marked & hit).sum() > 0.7 * marked.sum()


def test_damaged_cartons_on_the_belt_go_to_reject(recogniser):
    result = make_run(recogniser, "damaged", cartons=60, feed={"damaged": 0.5}).run()
    assert (result.score.right_lane, result.score.misrouted) == (result.score.sortable, 0)
    assert result.score.damaged_passed <= 0.05 * result.score.damaged
    assert set(result.reasons) == {"damaged", "unknown"}


@pytest.mark.parametrize(
    ("names", "product", "reason"),
    [
        (["a", "a"], "a", None),
        (["a", None, "a"], "a", None),
        (["a", None], None, Reason.UNKNOWN),
        ([None, "a", None], None, Reason.UNKNOWN),
        (["a", "b", "a"], None, Reason.VIEWS_DISAGREE),
        ([], None, Reason.NO_VIEW),
    ],
)
def test_a_name_needs_most_views_and_none_against_it(names, product, reason):
    evidence = Evidence(np.zeros((2, 2, 3)), [])
    identification = identification_of(
        [CropResult(0, 1.0, name, None if name else Reason.UNKNOWN, evidence) for name in names]
    )
    assert (identification.product, identification.reason) == (product, reason)


def test_pictures_as_people_save_them_give_the_same_answer(tmp_path):
    clean = Image.fromarray(photo_of("ganten-water")[..., ::-1])
    clean.save(tmp_path / "clean.png")
    exif = Image.Exif()
    exif[0x0112] = 5  # stored mirrored and turned, so that ignoring it cannot pass
    clean.transpose(Image.Transpose.TRANSPOSE).save(tmp_path / "exif.JPG", exif=exif, quality=95)
    clean.convert("RGBA").save(tmp_path / "alpha.png")
    clean.quantize(256).save(tmp_path / "palette.png")
    clean.save(tmp_path / "really a bitmap.jpg", "BMP")
    cv2.imwrite(str(tmp_path / "deep.png"), photo_of("ganten-water").astype(np.uint16) * 257)
    (tmp_path / "._clean.png").write_bytes(b"\0\5\26\7")
    answers = json_lines("classify", SHIPPED_MODEL, tmp_path)
    assert [answer["product"] for answer in answers] == ["ganten-water"] * 6
    clean.convert("L").save(tmp_path / "grey.png")
    assert (read_picture(tmp_path / "grey.png") == np.array(clean.convert("L").convert("RGB"))).all()


def test_training_and_the_station_feed_the_network_the_same_pixels(tmp_path, monkeypatch):
    recogniser = Recogniser(read_model(TRAINED_MODEL))
    write_picture(tmp_path / "a.png", photo_of("iced-tea"))
    fed, logits = [], Int8Network.logits
    monkeypatch.setattr(Int8Network, "logits", lambda self, squares: fed.extend(squares) or logits(self, squares))
    recogniser.look(read_picture(tmp_path / "a.png"))
    [[photo]] = load_photos([[tmp_path / "a.png"]], 100)
    assert np.array_equal(fed, [photo.square_bgr])


def test_bad_image_is_named_and_the_others_are_still_answered(tmp_path):
    write_picture(tmp_path / "good.jpg", photo_of("peach"))
    write_picture(tmp_path / "torn.jpg", photo_of("peach", damage=Damage("torn", 0.05, 1)))
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "good.jpg").read_bytes()[:2000])
    Image.new("1", (12_000, 12_000)).save(tmp_path / "huge.png")
    done = sorter("classify", SHIPPED_MODEL, tmp_path, "--json", "--pictures", tmp_path / "out")
    assert done.returncode == 2
    assert [json.loads(line)["product"] for line in done.stdout.splitlines()] == ["peach", None]
    assert re.findall(r"(\w+)\.\w+ is empty, cut short, over 120 megapixels", done.stderr) == ["cut", "huge"]
    assert len(list((tmp_path / "out").glob("*torn*.jpg"))) == 1


def test_missing_corrupt_and_newer_models_are_refused(tmp_path):
    image, whole = ARTWORK / "peach.png", SHIPPED_MODEL.read_bytes()
    assert "Cannot read the model" in refusal("classify", tmp_path / "none.model", image)
    for content in (b"", whole[:100_000], whole[:200_000] + b"flipped" + whole[200_007:]):
        (tmp_path / "bad.model").write_bytes(content)
        assert "is damaged" in refusal("classify", tmp_path / "bad.model", image)
    with zipfile.ZipFile(tmp_path / "new.model", "w") as archive:
        archive.writestr("card.json", '{"version": 3}')
    assert "Upgrade" in refusal("demo", "--model", tmp_path / "new.model")


@pytest.mark.parametrize("path", [SHIPPED_MODEL, TRAINED_MODEL], ids=["quick", "trained"])
def test_model_that_computes_otherwise_on_this_machine_is_refused(path):
    model = read_model(path)
    with pytest.raises(BadInputError, match="other answers"):
        Recogniser(replace(model, probes_bgr=255 - model.probes_bgr))


def test_evaluate_names_every_unreadable_photo(tmp_path):
    (tmp_path / "peach").mkdir()
    for name in ("a.jpg", "b.jpg"):
        (tmp_path / "peach" / name).write_text("no picture")
    message = refusal("evaluate", SHIPPED_MODEL, tmp_path, "-o", tmp_path / "report.html")
    assert "a.jpg" in message
    assert "b.jpg" in message
    assert not (tmp_path / "report.html").exists()


def test_evaluate_follows_names_and_keeps_them_as_text(tmp_path):
    odd_name = "<b>冰红茶 1.5%"
    model = read_model(SHIPPED_MODEL)
    next(output for output in model.card.outputs if "iced-tea" in output.sizes_mm).sizes_mm = {odd_name: None}
    write_model(model, tmp_path / "odd.model")
    write_photos(tmp_path, count=2, seed=9)
    test = tmp_path / "test"
    (test / "iced-tea").rename(test / odd_name)
    (test / "peach" / "001.jpg").rename(test / "walnut-milk" / "misfiled.jpg")
    (test / "peach" / "002.jpg").unlink()
    (test / "peach").rmdir()
    (tmp_path / "untaught" / "plain-box").rename(test / "a new one")
    write_picture(test / "mizone-lime" / "001.jpg", photo_of("mizone-lime", damage=Damage("holed", 0.1, 1)))
    arguments = ["evaluate", tmp_path / "odd.model", test, "--untaught", tmp_path / "untaught"]
    [result] = json_lines(*arguments, cwd=tmp_path, env=os.environ | {"LANG": "C", "LC_ALL": "C"})
    counts = {
        key: (result[key]["count"], result[key]["of"]) for key in ("right", "wrong_name", "turned_away", "let_through")
    }
    assert counts == {"right": (23, 25), "wrong_name": (1, 25), "turned_away": (1, 25), "let_through": (0, 14)}
    assert result["confusions"] == [{"product": "walnut-milk", "named": "peach", "count": 1}]
    assert result["products"][odd_name]["right"]["count"] == 2
    page = (tmp_path / "evaluation.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;冰红茶 1.5%" in page
    assert odd_name not in page
    assert "misfiled.jpg" in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}


def test_interval_matches_wilsons_published_values():
    assert Rate(0, 100).interval == pytest.approx((0, 0.0370), abs=1e-4)
    assert Rate(50, 100).interval == pytest.approx((0.4038, 0.5962), abs=1e-4)


@pytest.mark.parametrize("share", [0.01, 0.02, 0.05])
def test_threshold_turns_away_no_more_than_the_share_asked_for(share):
    rng = np.random.default_rng(0)

    def cartons(count):
        mismatches = rng.exponential(1.4, count) - 1  # about the usual mismatch, and spread as on hand-held photos
        return rng.normal(3, 1.5, count) - 0.3 * mismatches, mismatches

    scores = np.subtract(*cartons(100_000))
    false_rejects = []
    for _ in range(100):
        log_odds, mismatches = cartons(300)
        false_rejects.append(np.mean(scores < fit_threshold(log_odds[:, None], mismatches, np.arange(300) < 45, share)))
    assert share / 4 < np.median(false_rejects) < np.quantile(false_rejects, 0.85) < share


def test_neither_very_alike_nor_very_poor_photos_drive_the_threshold_to_an_extreme():
    rng, is_held_out = np.random.default_rng(0), np.arange(100) < 15
    for spread, threshold in ((0.1, -1), (10, -8)):
        assert (
            fit_threshold(rng.normal(5, spread, (100, 4)), rng.normal(0, spread, 100), is_held_out, 0.01) == threshold
        )


def test_an_untaught_sister_on_the_belt_is_unknown_so_that_it_can_be_taught(recogniser):
    result = make_run(recogniser, cartons=21, camera={"frames_per_s": 20}, feed={"strangers": 1.0}).run()
    assert result.reasons == {"unknown": 21}
