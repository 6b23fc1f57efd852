"""The command line of the make targets that rebuild a shipped network."""

import argparse
from collections.abc import Callable
from pathlib import Path

from sorter.files import replacing


def rebuild(description: str | None, trained_onnx: Callable[[int, int | None], bytes]) -> None:
    """`trained_onnx` takes the seed, and the steps of each stage if they are not its own."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("output", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--steps", type=int, help="of each stage, for a quick trial or a longer training")
    options = parser.parse_args()
    with replacing(options.output) as scratch:
        scratch.write_bytes(trained_onnx(options.seed, options.steps))
