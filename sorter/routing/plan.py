"""The sort plan: which products the station knows, and their lanes."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import NamedTuple

from sorter.errors import BadInputError
from sorter.identify.recognise import Recogniser


class SortPlan(NamedTuple):
    """What may change while the station runs."""

    recogniser: Recogniser
    model: str  # its name in the records
    routes: Mapping[str, int]

    @property
    def products(self) -> list[str]:
        return self.recogniser.card.products

    def checked(self) -> SortPlan:
        products = self.products
        for product in self.routes.keys() - products:
            close = get_close_matches(product, products, n=1)
            advice = f"Did you mean {close[0]}?" if close else f"It knows: {', '.join(products)}."
            raise BadInputError(f"The station file routes {product}, which the model does not know. {advice}")
        return self
