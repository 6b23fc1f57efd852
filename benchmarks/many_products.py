"""Teaches 500 drawn products, in 100 families of 5 sisters, and sets the cost beside that of 13.

python benchmarks/many_products.py WORK        (needs Pillow and Debian's fonts-noto-cjk)
"""

import colorsys
import random
import shutil
import sys
from pathlib import Path

import numpy as np
from common import figures, sorter

from sorter.files import SHIPPED_MODEL, pictures_in, read_picture, write_picture
from sorter.sim.photos import photograph

sys.path.insert(0, str(Path(__file__).parent.parent / "sim"))
import draw_artwork

LETTERS = "冰红茶卤香牛肉面安慕希早餐核桃奶水蜜百岁山脉动椰汁菠萝青柠营养快线藤椒阿萨姆菇炖鸡辣"
DESIGNS = [entry for entry in draw_artwork.TAUGHT.values() if len(entry) > 4]  # those that take colours
FAMILIES, SISTERS, PHOTOS = 100, 5, {"teach": 20, "test": 2}


def colour(hue, value):
    return "#" + bytes(round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, 0.7, value)).hex()


def draw_products(work):
    """Sisters share a layout and a ground, and differ in their words and accents. One more is left untaught."""
    choose, rng = random.Random(0), np.random.default_rng(0)
    for family in range(FAMILIES):
        chinese, size_mm, _, design, *accents = DESIGNS[family % len(DESIGNS)]
        ground, first_hue = colour(choose.random(), choose.uniform(0.4, 0.9)), choose.random()
        for sister in range(SISTERS + 1):
            name, hue = f"family-{family}-{sister}", first_hue + sister / (SISTERS + 1)
            face = draw_artwork.Face(size_mm, ground)
            inks = [colour(hue + 0.05 * index, 0.95 - 0.25 * index) for index in range(len(accents))]
            design(face, "".join(choose.sample(LETTERS, len(chinese))), name.upper(), *inks)
            artwork = np.array(face.image.reduce(3))[..., ::-1].copy()
            for group, count in (PHOTOS if sister < SISTERS else {"untaught": 4}).items():
                for number in range(count):
                    write_picture(work / group / name / f"{number}.jpg", photograph(artwork, rng))


def ms_a_crop(model, photos):
    few, many = (sorter("classify", model, *photos[:count]).wall_s for count in (10, 1000))
    return (many - few) / 0.99


if __name__ == "__main__":
    work = Path(sys.argv[1])
    draw_products(work)
    run = sorter("train", work / "teach", "-o", work / "many.model")
    print(f"500 products: {run.wall_s:.0f} s, {run.peak_mb:.0f} MB, {len(run.lines[0]['advice'])} pieces of advice")
    print(figures(work / "many.model", work / "test", work / "untaught"))
    shutil.rmtree(work / "teach" / "family-0-0")
    shutil.copytree(work / "untaught" / "family-0-5", work / "teach" / "family-0-5")
    run = sorter("train", work / "teach", "-o", work / "more.model", "--from", work / "many.model")
    print(f"One changed: {run.wall_s:.1f} s")
    shipped_photos = sorted((Path(draw_artwork.__file__).parent / "artwork").glob("*.png"))
    for photo in (path for path in shipped_photos if path.stem in draw_artwork.TAUGHT):
        write_picture(
            work / "thirteen" / f"{photo.stem}.jpg", photograph(read_picture(photo), np.random.default_rng(0))
        )
    times_ms = [
        ms_a_crop(work / "many.model", pictures_in(work / "test")),
        ms_a_crop(SHIPPED_MODEL, pictures_in(work / "thirteen") * 80),
    ]
    print("classify, ms for each crop: {:.2f} with 500 products, {:.2f} with 13".format(*times_ms))
