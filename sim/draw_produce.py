"""Draws the skins of the simulator's fruit and vegetables, and writes their sizes to produce.toml.

Run it with Pillow installed: python sim/draw_produce.py
"""

from pathlib import Path

import numpy as np
import tomlkit
from PIL import Image, ImageColor

ARTWORK = Path(__file__).parent / "artwork"
SKIN_PX = 128

# Each mark is a random field of (columns, rows) cells. Where it rises above a level, the skin takes its colour.
MARKS = {
    "pores": ((64, 64), 0.3),
    "freckles": ((48, 48), 1.5),
    "blush": ((4, 4), -0.2),
    "streaks": ((4, 40), 0.0),
    "eyes": ((16, 16), 1.6),
    "bloom": ((12, 12), 0.2),
}
TAUGHT = {  # length and width in mm, the skin's colour, and its marks
    "green-apple": ((80, 76), "#8fbf3a", {"blush": "#a9cc52", "freckles": "#dcebb0"}),
    "kiwi": ((72, 54), "#8a6a3a", {"pores": "#5e4524"}),
    "lemon": ((84, 60), "#f2d22a", {"pores": "#d9b316"}),
    "lime": ((62, 54), "#5c9c28", {"blush": "#76ac2c", "pores": "#477f1c"}),
    "orange": ((82, 80), "#f28c18", {"pores": "#d9700e"}),
    "peach": ((74, 72), "#f5b860", {"blush": "#d9523c"}),
    "plum": ((60, 54), "#6a2456", {"bloom": "#8a6a9c"}),
    "potato": ((92, 64), "#c9a66b", {"bloom": "#b38f56", "eyes": "#5e4524"}),
    "red-apple": ((82, 78), "#b8222a", {"streaks": "#d9703a", "freckles": "#e8c080"}),
    "tomato": ((70, 68), "#e0301e", {"blush": "#e8481c"}),
}
UNTAUGHT = {
    "avocado": ((98, 66), "#33501e", {"pores": "#1c2a12"}),
    "red-onion": ((78, 74), "#8c2a4a", {"streaks": "#c98ca0"}),
}


def skin(colour, marks, rng):
    pixels = np.full((SKIN_PX, SKIN_PX, 3), ImageColor.getrgb(colour), np.float32)
    for mark, ink in marks.items():
        cells, level = MARKS[mark]
        field = Image.fromarray(rng.standard_normal(cells[::-1], np.float32)).resize((SKIN_PX, SKIN_PX))
        pixels += np.clip(np.asarray(field) - level, 0, 1)[..., None] * (ImageColor.getrgb(ink) - pixels)
    return Image.fromarray(pixels.astype(np.uint8))


def main():
    rng = np.random.default_rng(0)
    catalogue = tomlkit.document().add(tomlkit.comment("Written by draw_produce.py. Sizes are length, width, height."))
    for name, ((length_mm, width_mm), colour, marks) in (TAUGHT | UNTAUGHT).items():
        skin(colour, marks, rng).quantize(16).save(ARTWORK / "produce" / f"{name}.png", optimize=True)
        catalogue[name] = {"size_mm": [length_mm, width_mm, width_mm], "taught": name in TAUGHT}
    (ARTWORK / "produce.toml").write_text(tomlkit.dumps(catalogue), encoding="utf-8")


if __name__ == "__main__":
    main()
