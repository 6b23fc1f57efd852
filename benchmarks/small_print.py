"""Sorts families of cases that differ in one line of print, on the standard camera.

python benchmarks/small_print.py WORK [--letter-mm 12] [--cartons 1100] [--seed N]

Needs Pillow, and Debian's fonts-noto-cjk, fonts-dejavu-core and fonts-liberation.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from common import sorter
from PIL import Image, ImageDraw, ImageFont

from sorter.files import write_picture
from sorter.sim.catalogue import PHOTO_CARTON_MM
from sorter.sim.photos import photograph

PX_PER_MM, PHOTOS, TAUGHT = 2.4, 12, 3
LATIN = "DejaVuSans.ttf", "DejaVuSerif-Bold.ttf", "LiberationSans-Bold.ttf", "LiberationSerif-Regular.ttf"
CHINESE = "NotoSansCJK-Regular.ttc", "NotoSerifCJK-Bold.ttc"
LATIN_LINES = [
    ["12 x 500 ml", "18 x 250 ml", "12 x 330 ml", "24 x 500 ml", "12 x 750 ml", "18 x 500 ml"],
    ["LEMON", "MANGO", "MELON", "PEACH", "APPLE", "GRAPE"],
    ["Still water", "Sparkling", "Light taste", "Sugar free", "Extra strong", "Original"],
]
CHINESE_LINES = [
    ["柠檬味", "芒果味", "葡萄味", "苹果味", "蜜桃味", "草莓味"],
    ["十二瓶装", "十八瓶装", "二十瓶装", "十五瓶装", "三十瓶装", "十二罐装"],
]


def case(line, font, letter_mm, seed):
    """The seed gives the artwork that a family shares. Its capitals are `letter_mm` high."""
    rng = np.random.default_rng(seed)
    width, height = (round(side * PX_PER_MM) for side in PHOTO_CARTON_MM[:2])
    ground, *inks = (tuple(rng.integers(20, 245, 3).tolist()) for _ in range(5))
    face = Image.new("RGB", (width, height), ground)
    pen, left = ImageDraw.Draw(face), rng.uniform(0.05, 0.5) * width
    for ink in inks:
        x, y, across, down = rng.uniform((0, 0, 0.1, 0.1), (0.9, 0.35, 0.35, 0.3)) * (width, height, width, height)
        (pen.ellipse if rng.random() < 0.5 else pen.rectangle)((x, y, x + across, y + down), ink)
    dark_or_light = (20, 20, 30) if np.dot(ground, (0.3, 0.6, 0.1)) > 125 else (245, 245, 240)
    brand = "".join(rng.choice(list("ABCDEFGHKLMNOPRSTUVZ"), 6))
    pen.text((0.08 * width, 0.12 * height), brand, dark_or_light, ImageFont.truetype(LATIN[seed % 4], 0.3 * height))
    _, top, _, bottom = ImageFont.truetype(font, 200).getbbox("H" if line.isascii() else "国")
    small = ImageFont.truetype(font, 200 * letter_mm * PX_PER_MM / (bottom - top))
    pen.text((left, 0.87 * height), line, dark_or_light, small, anchor="ls")
    return np.array(face)[..., ::-1].copy()


def draw_families(work, letter_mm, seed):
    """Half of each family is taught. In every third, only one is, so that nothing shows where to look."""
    rng = np.random.default_rng(seed)
    styles = [(font, LATIN_LINES[(number + shift) % 3]) for number, font in enumerate(LATIN) for shift in (0, 1)]
    styles += [(font, lines) for font in CHINESE for lines in CHINESE_LINES]
    for family, (font, lines) in enumerate(styles):
        for number, line in enumerate(rng.permutation(lines).tolist()):
            name, artwork = f"{family}-{line}", case(line, font, letter_mm, 100 * seed + family)
            is_taught = number < (TAUGHT if family % 3 else 1)
            write_picture(work / ("test" if is_taught else "untaught") / name / "face.png", artwork)
            for photo in range(PHOTOS * is_taught):
                write_picture(work / "teach" / name / f"{photo}.jpg", photograph(artwork, rng))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("work", type=Path)
    parser.add_argument("--letter-mm", type=float, default=12)
    parser.add_argument("--cartons", type=int, default=1100)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    work = options.work / "small-print"
    shutil.rmtree(work, ignore_errors=True)
    draw_families(work, options.letter_mm, options.seed)
    [taught] = sorter("train", work / "teach", "-o", work / "a.model").lines
    # One gate for each product, so that a wrong name is a misroute.
    (work / "line.toml").write_text(f"feed.strangers = 0.5\ngates.count = {len(taught['products'])}\n")
    line = "--faces", work, "--model", work / "a.model", "--cartons", options.cartons, "--seed", options.seed
    [result] = sorter("simulate", work / "line.toml", *line).lines
    print(
        {
            key: result[key]
            for key in ("misrouted", "right_lane", "sortable", "strangers_passed", "strangers", "reasons")
        }
    )
