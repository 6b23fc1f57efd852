"""Quick teaching through `sorter train`, and what its models tell apart."""

import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from cases import add_photos, case, photo, with_flash, with_label
from helpers import ROOT, json_lines, make_run, refusal

from sorter.errors import BadInputError
from sorter.files import SHIPPED_MODEL, read_picture, write_picture
from sorter.identify.model import read_model
from sorter.identify.recognise import Recogniser
from sorter.records import Reason
from sorter.sim.catalogue import ARTWORK
from sorter.sim.damage import Damage
from sorter.training import quick
from sorter.training.dataset import listed
from sorter.training.grouping import grouped

JUICE, SOAP = {"brand": "SOLERA", "ground": (40, 120, 40)}, {"brand": "NIVO", "ground": (120, 40, 130)}


def taught(folder, start=None):
    done = quick.teach(listed(folder, None), quick.Options(start=start), lambda *_: None)
    return done, Recogniser(done.model)


def answers(recogniser, *faces):
    results = [recogniser.look(photo(face, 100 + seed)) for seed, face in enumerate(faces)]
    return [result.product or result.reason for result in results]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Taught by a Python that cannot import torch."""
    folder = tmp_path_factory.mktemp("shop")
    add_photos(folder / "photos" / "water 500", case("12 x 500 ml"))
    add_photos(folder / "photos" / "water 250", case("18 x 250 ml"))
    add_photos(folder / "photos" / "lemon", case("LEMON", **JUICE))
    add_photos(folder / "photos" / "lemon" / "offer", with_flash(case("LEMON", **JUICE)), 3)
    code = "import sys; sys.modules.update(torch=None, onnx=None); from sorter.cli import main; main()"
    command = [sys.executable, "-c", code, "train", folder / "photos", "-o", folder / "a.model"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "7 mm on 400 mm" in done.stdout
    return folder


def test_t7_small_print_tells_taught_cases_apart_and_rejects_the_others_on_the_belt(shop, tmp_path):
    faces = {"test/water 500": case("12 x 500 ml"), "test/water 250": case("18 x 250 ml")}
    faces |= {"test/lemon": case("LEMON", **JUICE), "untaught/mango": case("MANGO", **JUICE)}
    for name, face in (faces | {"untaught/water 330": case("24 x 330 ml")}).items():
        write_picture(tmp_path / name / "face.png", face)
    (tmp_path / "line.toml").write_text("cartons = 20\ncamera.frames_per_s = 20\nfeed.strangers = 0.5\ngates.count = 3")
    [result] = json_lines("simulate", tmp_path / "line.toml", "--faces", tmp_path, "--model", shop / "a.model")
    assert (result["right_lane"], result["reasons"], result["misrouted"]) == (10, {"unknown": 10}, 0)


def test_t8_a_taught_promotion_passes_and_an_untaught_one_does_not(shop):
    recogniser, lemon = Recogniser(read_model(shop / "a.model")), case("LEMON", **JUICE)
    assert answers(recogniser, *[lemon, with_flash(lemon)] * 4) == ["lemon"] * 8
    assert answers(recogniser, with_flash(case()))[0] in (Reason.UNKNOWN, Reason.DAMAGED)


def with_settings(shop, tmp_path, settings):
    photos = shutil.copytree(shop / "photos", tmp_path / "photos")
    (photos / "water 500" / "product.toml").write_text(settings)
    done, recogniser = taught(photos, read_model(shop / "a.model"))
    assert done.changed == []
    return recogniser


def test_t8_labels_pass_where_allowed_but_not_over_the_print_that_tells_products_apart(shop, tmp_path):
    recogniser = with_settings(shop, tmp_path, "allow_labels = true")
    places = [(40, 225), (200, 90), (680, 70), (260, 230)]
    assert (
        answers(recogniser, *(with_label(case(), *place, seed) for seed, place in enumerate(places)))
        == ["water 500"] * 4
    )
    assert answers(recogniser, with_label(case("18 x 250 ml"), *places[0])) == [Reason.DAMAGED]
    for line in ("12 x 500 ml", "18 x 250 ml"):
        assert recogniser.look(photo(with_label(case(line), 550, 235))).product is None


@pytest.mark.parametrize(
    ("rule", "product", "is_noted"),
    [("reject", None, False), ("record", "water 500", True), ("ignore", "water 500", False)],
)
def test_damage_is_rejected_recorded_or_ignored(shop, tmp_path, rule, product, is_noted):
    recogniser, torn = with_settings(shop, tmp_path, f'damage = "{rule}"'), case()
    torn[:, :400] = Damage("holed", 0.15, 1).on(torn[:, :400])
    identification = recogniser.look(photo(torn)).identification
    assert (identification.product, identification.is_damaged) == (product, is_noted)
    assert not recogniser.look(photo(case())).is_damaged
    assert answers(recogniser, case("24 x 330 ml")) == [Reason.UNKNOWN]


def test_t9_no_damage_of_two_to_five_percent_passes(recogniser):
    feed = {"damaged": 1.0, "damage_area": [0.02, 0.05]}
    score = make_run(recogniser, cartons=40, camera={"frames_per_s": 30}, gates={"count": 4}, feed=feed).run().score
    assert (score.damaged > 35, score.damaged_passed) == (True, 0)


def test_one_product_comes_or_goes_and_the_others_stay_as_they_were(shop, tmp_path):
    photos, before = shutil.copytree(shop / "photos", tmp_path / "photos"), read_model(shop / "a.model")
    add_photos(photos / "soap", case("6 bars", **SOAP))
    add_photos(photos / "water 330", case("24 x 330 ml"))
    shutil.rmtree(photos / "water 250")
    (photos / "lemon").rename(photos / "citron")
    [report] = json_lines("train", photos, "-o", tmp_path / "b.model", "--from", shop / "a.model")
    assert (report["changed"], report["removed"]) == (["soap", "water 330"], ["lemon", "water 250"])
    after = read_model(tmp_path / "b.model")
    one, other = (model.card.products.index(name) for model, name in ((before, "lemon"), (after, "citron")))
    assert after.artworks_jpeg[other] == before.artworks_jpeg[one]
    assert after.card.outputs[other].teaching == before.card.outputs[one].teaching
    faces = case("6 bars", **SOAP), case("24 x 330 ml"), case(), case("18 x 250 ml"), case("LEMON", **JUICE)
    assert answers(Recogniser(after), *faces) == ["soap", "water 330", "water 500", Reason.UNKNOWN, "citron"]
    assert "--keep" in refusal("train", photos, "-o", tmp_path / "c", "--from", shop / "a.model", "--keep", "none")


def test_a_date_that_differs_in_every_photo_is_not_checked(tmp_path):
    def dated(day, line="12 x 500 ml"):
        face = case(line)
        cv2.putText(
            face, str(1_234_567 * (day + 3) ** 3)[:7], (70, 315), (250, 250, 250), cv2.FontFace("sans"), 36, 500
        )
        return face

    add_photos(tmp_path / "water", dated, 8)
    done, recogniser = taught(tmp_path)
    assert [each.kind for each in done.advice] == ["few_photos", "varies"]
    assert answers(recogniser, dated(20), dated(21), dated(22, "18 x 250 ml")) == ["water", "water", Reason.UNKNOWN]


def test_a_stray_photo_of_a_sister_loosens_nothing(tmp_path):
    add_photos(tmp_path / "water", lambda number: case("18 x 250 ml" if number == 2 else "12 x 500 ml"), 10)
    done, recogniser = taught(tmp_path)
    assert [(each.kind, "2.jpg" in each.text) for each in done.advice] == [("odd", True)]
    assert answers(recogniser, case(), case("18 x 250 ml")) == ["water", Reason.UNKNOWN]


def test_the_same_print_under_two_names_is_refused(tmp_path):
    for name in ("a", "b"):
        add_photos(tmp_path / "photos" / name, case(), 3)
    with pytest.raises(BadInputError, match="the same artwork"):
        taught(tmp_path / "photos")


def on_a_table(face, seed):
    rng = np.random.default_rng(seed)
    grain = cv2.resize(rng.normal(1, 0.05, (60, 6)), (800, 600), interpolation=cv2.INTER_CUBIC)
    table = (grain[..., None] * (110, 140, 175)).astype(np.uint8)
    turn = cv2.getRotationMatrix2D((480, 180), rng.uniform(-25, 25), rng.uniform(0.5, 0.6))
    turn[:, 2] += rng.uniform((-110, 90), (-50, 150))
    return cv2.warpAffine(face, turn, (800, 600), table, borderMode=cv2.BORDER_TRANSPARENT)


def test_t10_photos_with_the_table_round_the_carton_are_cropped(tmp_path):
    for number in range(5):
        write_picture(tmp_path / "water" / f"{number}.jpg", on_a_table(case(), number))
    done, recogniser = taught(tmp_path)
    assert [each.kind for each in done.advice] == ["few_photos", "cropped"]
    assert answers(recogniser, case(), case("18 x 250 ml")) == ["water", Reason.UNKNOWN]
    assert recogniser.look_at_photo(on_a_table(case(), 9)).product == "water"


def test_a_panel_on_a_plain_face_is_not_taken_for_a_carton_on_a_table(tmp_path):
    plain = np.full((360, 960, 3), (90, 140, 180), np.uint8)
    plain[70:290, 200:787] = cv2.resize(case(), (587, 220))
    add_photos(tmp_path / "box", plain)
    done, recogniser = taught(tmp_path)
    assert [each.kind for each in done.advice] == ["few_photos", "uncropped"]
    assert answers(recogniser, plain) == ["box"]


def test_t10_heic_is_read_and_turned_as_it_was_taken(tmp_path):
    heic = ROOT / "tests" / "peach.heic"  # the drawn artwork, stored mirrored and turned
    assert [line["product"] for line in json_lines("classify", SHIPPED_MODEL, heic)] == ["peach"]
    (tmp_path / "cut.HEIC").write_bytes(heic.read_bytes()[:900])
    assert "cut short" in refusal("classify", SHIPPED_MODEL, tmp_path / "cut.HEIC")


def test_unknown_crops_are_grouped_down_to_the_small_print():
    faces = [case(), case("18 x 250 ml"), case("LEMON", **JUICE)]
    crops = [(number, np.rot90(photo(faces[number % 3], number), 2 * (number % 2)).copy()) for number in range(8)]
    assert grouped(crops) == [[0, 3, 6], [1, 4, 7], [2, 5]]


def test_things_with_no_fixed_print_are_taught_too(tmp_path):
    def heap(colour, seed):
        rng, face = np.random.default_rng(seed), np.full((200, 260, 3), 60, np.uint8)
        for x, y in rng.integers(0, (260, 200), (40, 2)).tolist():
            cv2.circle(face, (x, y), 22, (np.array(colour) * rng.uniform(0.7, 1)).tolist(), cv2.FILLED)
        return face

    colours = {"limes": (40, 200, 90), "plums": (140, 40, 130)}
    for name, colour in colours.items():
        add_photos(tmp_path / name, lambda number, colour=colour: heap(colour, number), 12)
    done, recogniser = taught(tmp_path)
    assert [each.kind for each in done.advice] == ["no_artwork"] * 2
    faces = *(heap(colour, 50) for colour in colours.values()), read_picture(ARTWORK / "ganten-water.png")
    assert answers(recogniser, *faces) == ["limes", "plums", Reason.UNKNOWN]


def test_the_convolutions_are_model_as_and_a_short_training_exports_a_network_that_runs():
    from sorter.identify.comparison import Comparer
    from sorter.training.features import train

    network = train.train(1, [stage._replace(steps=2, batch=8) for stage in train.STAGES])
    shapes = [tuple(each.shape) for each in network.parameters() if each.ndim == 4][:4]
    assert shapes == [(32, 3, 5, 5), (64, 32, 5, 5), (128, 64, 3, 3), (128, 128, 3, 3)]
    comparer, picture = Comparer(train.to_onnx(network, 1)), photo(case())[:56, :160]
    assert np.sum(comparer.compare(comparer.describe(picture), picture), axis=0) == pytest.approx(
        np.ones((7, 20)), 1e-4
    )


def test_a_label_over_the_panel_that_tells_two_flavours_apart_means_reject(tmp_path):
    def flavour(colour):
        return cv2.rectangle(case(), (70, 240), (289, 339), colour, cv2.FILLED)

    for name, colour in (("lime", (40, 200, 60)), ("plum", (130, 30, 140))):
        add_photos(tmp_path / name, flavour(colour))
    (tmp_path / "lime" / "product.toml").write_text("allow_labels = true")
    done, recogniser = taught(tmp_path)
    assert done.model.twins == []
    assert answers(recogniser, with_label(flavour((40, 200, 60)), 680, 70)) == ["lime"]
    assert recogniser.look(photo(with_label(flavour((130, 30, 140)), 60, 232))).product is None
