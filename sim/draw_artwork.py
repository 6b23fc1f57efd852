"""Draws the simulator's cartons, and writes their sizes to cartons.toml. No real logo or design is used.

Run it with Pillow and Debian's fonts-noto-cjk installed: python sim/draw_artwork.py
"""

import math
import random
from pathlib import Path

import tomlkit
from PIL import Image, ImageDraw, ImageFont

ARTWORK = Path(__file__).parent / "artwork"
DRAWN_PX_PER_MM, SAVED_PX_PER_MM = 4, 1.4
SANS, SERIF = "NotoSansCJK-Bold.ttc", "NotoSerifCJK-Bold.ttc"
SIMPLIFIED_CHINESE = 2  # the face's index in those collections


class Face:
    """Places are shares of the face's length and width; sizes are shares of its width."""

    def __init__(self, size_mm, colour):
        self.image = Image.new("RGB", (size_mm[0] * DRAWN_PX_PER_MM, size_mm[1] * DRAWN_PX_PER_MM), colour)
        self.pen = ImageDraw.Draw(self.image)
        self.length, self.width = self.image.size

    def box(self, left, top, right, bottom, colour, radius=0.0):
        corners = (left * self.length, top * self.width, right * self.length, bottom * self.width)
        self.pen.rounded_rectangle(corners, radius * self.width, colour)

    def oval(self, x, y, radius, colour, squash=1.0):
        x, y, radius = x * self.length, y * self.width, radius * self.width
        self.pen.ellipse((x - radius, y - radius * squash, x + radius, y + radius * squash), colour)

    def shape(self, points, colour):
        self.pen.polygon([(x * self.length, y * self.width) for x, y in points], colour)

    def wave(self, level, height, turns, colour):
        crest = [(i / 60, level + height * math.sin(i / 60 * turns * math.tau)) for i in range(61)]
        self.shape([*crest, (1, 1), (0, 1)], colour)

    def text(self, x, y, words, size, colour, font=SANS, room=0.6):
        typeface = ImageFont.truetype(font, round(size * self.width), index=SIMPLIFIED_CHINESE)
        shrink = min(1, room * self.length / typeface.getlength(words))
        typeface = typeface.font_variant(size=round(typeface.size * shrink))
        self.pen.text((x * self.length, y * self.width), words, colour, typeface, "mm")

    def fruit(self, x, y, radius, rind, flesh):
        self.oval(x, y, radius, rind)
        self.oval(x, y, radius * 0.85, flesh)
        x, y, radius = x * self.length, y * self.width, radius * self.width
        for start in range(0, 360, 45):
            self.pen.pieslice((x - radius, y - radius, x + radius, y + radius), start, start + 5, rind)

    def bottle(self, x, top, bottom, colour, label, half=0.045):
        neck = top + 0.18 * (bottom - top)
        self.box(x - half / 2.5, top, x + half / 2.5, neck + 0.05, label, 0.01)
        self.box(x - half, neck, x + half, bottom, colour, 0.05)
        self.box(x - half, (neck + bottom) / 2 - 0.08, x + half, (neck + bottom) / 2 + 0.08, label)


def noodles(face, chinese, english, band, topping, ink="#fff6dc"):
    face.wave(0.8, 0.04, 1, band)
    face.oval(0.76, 0.52, 0.3, "#fbf7ee", 0.85)
    face.oval(0.76, 0.49, 0.26, "#e8b95a", 0.75)
    scatter = random.Random(english)
    for _ in range(14):
        colour = scatter.choice([topping, topping, "#5e8f2f"])
        face.oval(0.76 + scatter.uniform(-0.11, 0.11), 0.49 + scatter.uniform(-0.11, 0.11), 0.035, colour, 0.8)
    face.box(0.04, 0.07, 0.24, 0.2, band, 0.03)
    face.text(0.14, 0.13, "方便面", 0.08, "white")
    face.text(0.29, 0.42, chinese, 0.2, ink, SERIF, room=0.5)
    face.text(0.29, 0.61, english, 0.06, ink, room=0.48)
    face.text(0.5, 0.92, "24 袋装  NET 2.5 kg", 0.06, "white")


def tea(face, chinese, english, band, drink):
    face.wave(0.78, 0.05, 1.3, band)
    face.fruit(0.8, 0.55, 0.26, "#f6d32d", "#fdf3b0")
    face.bottle(0.66, 0.14, 0.86, drink, "#ffe9a8")
    face.text(0.3, 0.38, chinese, 0.27, "#fff6dc", room=0.5)
    face.text(0.3, 0.6, english, 0.08, "#fff6dc", room=0.5)
    face.text(0.3, 0.92, "500 ml x 15", 0.06, "white")


def sports_drink(face, chinese, english, rind, flesh):
    face.shape([(0, 0.72), (1, 0.4), (1, 0.58), (0, 0.9)], "#6cc5f0")
    face.bottle(0.1, 0.12, 0.88, "#d6f0fb", "#123f9a")
    face.text(0.42, 0.28, chinese[:2], 0.34, "white")
    face.box(0.22, 0.54, 0.62, 0.76, rind, 0.06)
    face.text(0.42, 0.64, chinese[3:-1], 0.14, "#10306e", room=0.36)
    face.fruit(0.82, 0.42, 0.23, rind, flesh)
    face.text(0.6, 0.9, english, 0.07, "white")


def yoghurt(face, chinese, english, accent):
    face.box(0, 0, 1, 0.1, "#27479b")
    face.wave(0.86, 0.03, 2, "#27479b")
    face.oval(0.78, 0.48, 0.24, accent)
    face.bottle(0.78, 0.26, 0.68, "white", "#27479b", 0.04)
    face.text(0.32, 0.38, chinese[:3], 0.24, "#27479b", SERIF)
    face.box(0.08, 0.58, 0.56, 0.72, accent, 0.04)
    face.text(0.32, 0.645, english, 0.07, "#1b2f66", room=0.44)


def water(face, chinese, english):
    face.shape([(0.08, 0.84), (0.26, 0.58), (0.36, 0.7), (0.5, 0.55), (0.72, 0.84)], "#c5ced6")
    face.box(0, 0.88, 1, 0.94, "#b3202a")
    face.bottle(0.86, 0.12, 0.82, "#d3e3ee", "#b3202a")
    face.text(0.4, 0.26, chinese, 0.25, "#b3202a", SERIF)
    face.text(0.4, 0.47, english, 0.07, "#44505c")


def multipack(face, chinese, english):
    for index, colour in enumerate(["#f08a24", "#e9c32b", "#d9566b"]):
        face.bottle(0.66 + 0.12 * index, 0.2, 0.82, "#f3e3c4", colour)
    face.box(0, 0.9, 1, 1, "#f08a24")
    face.text(0.3, 0.3, chinese[:4], 0.2, "#e0561b", room=0.52)
    face.text(0.3, 0.54, chinese[5:-1], 0.12, "#2b5aa6")
    face.text(0.3, 0.72, english, 0.07, "#2b5aa6", room=0.5)


def round_fruit(face, chinese, english, fruit, shade, ink):
    face.box(0, 0.82, 1, 1, ink)
    for x, y, radius in [(0.17, 0.42, 0.22), (0.29, 0.58, 0.16)]:
        face.oval(x, y, radius, shade)
        face.oval(x - 0.015, y - 0.02, radius * 0.8, fruit)
    face.oval(0.24, 0.19, 0.08, "#4d8f35", 0.45)
    face.text(0.68, 0.4, chinese, 0.26, ink, SERIF, room=0.54)
    face.text(0.5, 0.905, english, 0.09, "white")


def milk_tea(face, chinese, english):
    face.shape([(0, 0.72), (1, 0.42), (1, 1), (0, 1)], "#f0d66b")
    face.bottle(0.11, 0.12, 0.88, "#d9b48a", "#f7f0dc")
    face.oval(0.82, 0.5, 0.2, "#fbf7ee")
    face.oval(0.82, 0.5, 0.15, "#c08e5c")
    face.text(0.45, 0.28, chinese, 0.25, "white", SERIF, room=0.48)
    face.text(0.5, 0.84, english, 0.09, "#5b3a1c")


def plain_box(face, chinese, english):
    face.box(0, 0.41, 1, 0.59, "#c9a36b")
    face.box(0, 0.497, 1, 0.503, "#6f5230")
    if english:
        face.box(0.62, 0.08, 0.92, 0.34, "#f1efe8")
        face.text(0.77, 0.2, chinese, 0.1, "#222222")
        face.text(0.28, 0.78, english, 0.1, "#3a2a18")


# name: (print, length x width x height in mm, board colour, design, the design's colours)
TAUGHT = {
    "iced-tea": ("冰红茶", (330, 210, 225), "#b8321f", tea, "#e59a1c", "#6b2410"),
    "braised-beef-noodles": ("卤香牛肉面", (380, 260, 130), "#b23420", noodles, "#dd941e", "#6b2f17"),
    "ambrosial-yoghurt": ("安慕希", (260, 165, 140), "#f4f4f0", yoghurt, "#cfe0f2"),
    "walnut-milk": ("早餐核桃牛奶", (300, 200, 125), "#ecd9ae", round_fruit, "#b98549", "#7d5426", "#5a3518"),
    "peach": ("水蜜桃", (320, 215, 200), "#f7c3cb", round_fruit, "#f9a58a", "#e8636a", "#c22a5a"),
    "ganten-water": ("百岁山", (390, 255, 250), "#f3f5f5", water),
    "mizone-coconut-pineapple": (
        "脉动（椰汁菠萝）",
        (350, 215, 220),
        "#1668c4",
        sports_drink,
        "#f2d23c",
        "#fff8e0",
    ),
    "mizone-lime": ("脉动（青柠）", (350, 215, 220), "#1668c4", sports_drink, "#9ad23c", "#e6f7c0"),
    "nutri-express": ("营养快线（组合装）", (340, 205, 190), "#f6f4ee", multipack),
    "rattan-pepper-beef-noodles": ("藤椒牛肉面", (400, 270, 120), "#3c8a3a", noodles, "#1d5427", "#7a4a25"),
    "assam-milk-tea": ("阿萨姆", (335, 205, 215), "#1d86a8", milk_tea),
    "mushroom-chicken-noodles": (
        "香菇炖鸡面",
        (370, 250, 135),
        "#e3c552",
        noodles,
        "#4f7d2c",
        "#55382a",
        "#4a2c12",
    ),
    "spicy-beef-noodles": ("香辣牛肉面", (250, 180, 110), "#2a1a1a", noodles, "#d8261c", "#c81e14"),
}
UNTAUGHT = {
    "mizone-grapefruit": ("脉动（西柚）", (350, 215, 220), "#1668c4", sports_drink, "#f5788a", "#ffd9d6"),
    "iced-green-tea": ("冰绿茶", (330, 210, 225), "#4c9a36", tea, "#e59a1c", "#a3a832"),
    "pickled-cabbage-noodles": ("酸菜牛肉面", (380, 260, 130), "#6a3485", noodles, "#dd941e", "#8a8a35"),
    "strawberry-yoghurt": ("安慕希", (260, 165, 140), "#f4f4f0", yoghurt, "#f28aa0"),
    "yellow-peach": ("黄桃", (320, 215, 200), "#f9e2a0", round_fruit, "#f9c23c", "#e8922a", "#c22a5a"),
    "plain-box": ("", (360, 260, 200), "#b48a55", plain_box),
    "this-side-up": ("向上", (280, 220, 160), "#a67c4a", plain_box),
}


def main():
    catalogue = tomlkit.document().add(tomlkit.comment("Written by draw_artwork.py. Sizes are length, width, height."))
    for group, cartons in [("taught", TAUGHT), ("untaught", UNTAUGHT)]:
        for name, (chinese, size_mm, board, design, *colours) in cartons.items():
            face = Face(size_mm, board)
            design(face, chinese, name.replace("-", " ").upper() if chinese else "", *colours)
            size_px = [round(side_mm * SAVED_PX_PER_MM) for side_mm in size_mm[:2]]
            face.image.resize(size_px, Image.Resampling.BOX).quantize(128).save(ARTWORK / f"{name}.png", optimize=True)
            catalogue[name] = {"chinese": chinese, "size_mm": list(size_mm), "taught": group == "taught"}
    (ARTWORK / "cartons.toml").write_text(tomlkit.dumps(catalogue), encoding="utf-8")


if __name__ == "__main__":
    main()
