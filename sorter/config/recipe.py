"""A training recipe: the network, the pictures that it is shown, and how it is taught."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sorter.config.toml import Settings, checked, named_file, read_toml
from sorter.errors import BadInputError
from sorter.files import ASSETS

RECIPES = ASSETS / "models" / "recipes"
BACKBONE_SHRINK = 32  # each backbone halves the picture five times
LENGTHS = {"steps", "epochs"}  # either one takes the place of both

Size = Annotated[int, Field(ge=1, le=4096)]
Backbone = Literal["vgg11", "vgg13", "resnet18"]
Framing = Literal["stretched", "padded", "cropped"]
Levels = Literal["standardised", "unit", "grey", "imagenet"]


class Recipe(Settings):
    """docs/papers.md explains each setting."""

    about: str = ""
    products: int = Field(13, ge=1)  # how many it was made for; more of them get more steps

    input_px: int = Field(ge=16, le=512)
    framing: Framing = "stretched"
    levels: Levels = "standardised"

    # The network's body is either a plain stack of convolutions,
    kernels: list[Annotated[int, Field(ge=1, le=11)]] = Field(default_factory=list)
    widths: list[Size] = Field(default_factory=list)
    batch_norm: bool = True
    pooling: Literal["max", "mean"] = "max"
    activation: Literal["relu", "sigmoid"] = "relu"
    dropout: float = Field(0, ge=0, lt=1)
    # or torchvision's networks side by side, each with its weights' name on the hub or their folder.
    backbones: list[Backbone] = Field(default_factory=list)
    pretrained: list[str] = Field(default_factory=list)
    hidden: list[Size]
    initialisation: Literal["torch", "he"] = "torch"

    views: Literal["belt", "turns", "crops", "noise"] = "belt"
    any_angle_share: float = Field(0, ge=0, le=1)
    turn_step_deg: int = Field(10, ge=1, le=360)
    least_crop: float = Field(0.9, ge=0.1, le=1)
    mirrors: bool = True
    forged_share: float = Field(ge=0, lt=1)
    held_out_share: float = Field(0.15, ge=0, le=0.5)

    steps: int | None = Field(None, ge=10)
    epochs: int | None = Field(None, ge=1)
    batch: int = Field(ge=2, le=1024)
    optimiser: Literal["adam", "sgd"] = "adam"
    learning_rate: float = Field(gt=0)
    schedule: Literal["one-cycle", "constant", "exponential", "halving"] = "one-cycle"
    momentum: float = Field(0, ge=0, lt=1)
    weight_decay: float = Field(0.05, ge=0)
    label_smoothing: float = Field(0, ge=0, lt=1)

    @property
    def can_refuse(self) -> bool:
        """Synthetic negatives are what teach "not one of mine"."""
        return self.forged_share > 0

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if bool(self.widths) == bool(self.backbones):
            raise ValueError("give either widths and kernels, or backbones.")
        if len(self.kernels) != len(self.widths):
            raise ValueError("give one kernel size for each width.")
        if self.input_px >> len(self.widths) == 0:
            raise ValueError("each convolution halves the picture, so use fewer or a larger input_px.")
        if self.backbones and (self.input_px < BACKBONE_SHRINK or self.levels == "grey"):
            raise ValueError(f"backbones need colour, and an input_px of at least {BACKBONE_SHRINK}.")
        if self.pretrained and len(self.pretrained) != len(self.backbones):
            wanted = ", then ".join(self.backbones) or "this recipe has none"
            raise ValueError(f"give pretrained weights once for each backbone: {wanted}.")
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("give either steps or epochs.")
        if self.can_refuse and (self.framing, self.views) != ("stretched", "belt"):
            raise ValueError('forgeries need framing = "stretched" and views = "belt". Use those, or forged_share = 0.')
        return self

    def changed(self, **changes: object) -> Recipe:
        """With other values. A value of None leaves that setting as it is."""
        given = {key: value for key, value in changes.items() if value is not None}
        return self.overlaid(given, "The recipe, with these options,")

    def overlaid(self, table: Mapping[str, object], source: Path | str) -> Recipe:
        replaced = LENGTHS if LENGTHS & table.keys() else set()
        return checked(Recipe, {**self.model_dump(exclude=replaced), **table}, source)


def load_recipe(name_or_path: str) -> Recipe:
    """A file may name a shipped recipe as `based_on`, and state only what differs."""
    path = named_file(name_or_path, RECIPES, "recipe")
    table = read_toml(path)
    if (base := table.pop("based_on", None)) is None:
        return checked(Recipe, table, path)
    if base not in (names := recipe_names()):
        raise BadInputError(f"{path} is based on {base}, which is no recipe. Use one of: {', '.join(names)}.")
    return load_recipe(base).overlaid(table, path)


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))
