"""Which lane takes each product. A lane that has changed hands takes nothing new until it has been emptied."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from sorter.faults import Fault
from sorter.records import Identification, Reason

UNKNOWN_CONTENTS = ""  # in place of a product. No route has this name, so its lane must be emptied.


class Lanes:
    def __init__(self, routes: Mapping[str, int], contents: Iterable[tuple[int, str]] = ()) -> None:
        """`contents` are the products that have gone to each lane since it was last cleared."""
        self._contents: defaultdict[int, set[str]] = defaultdict(set)
        for lane, product in contents:
            self._contents[lane].add(product)
        self.reroute(routes)

    def reroute(self, routes: Mapping[str, int]) -> None:
        self.routes = routes
        self.held = {
            product for product, lane in routes.items() if self.leftovers(lane) and product not in self._contents[lane]
        }
        self.draining = sorted({routes[product] for product in self.held})

    def warnings(self) -> dict[Fault, str]:
        lanes = [
            f"lane {lane}" + " (its records were lost)" * (UNKNOWN_CONTENTS in self._contents[lane])
            for lane in self.draining
        ]
        return {Fault.LANE_DRAINING: ", ".join(lanes)} if lanes else {}

    def contents(self) -> list[tuple[int, str]]:
        return [(lane, product) for lane, products in self._contents.items() for product in products]

    def leftovers(self, lane: int) -> set[str]:
        """What may lie in the lane, and no longer belongs there."""
        return {product for product in self._contents[lane] if self.routes.get(product) != lane}

    def route(self, identification: Identification) -> int | Reason:
        """The item's lane, which from now on counts as holding its product, or the reason why it gets none."""
        if not (product := identification.product):
            return identification.reason or Reason.UNKNOWN
        if product not in self.routes:
            return Reason.NO_LANE
        if product in self.held:
            return Reason.LANE_DRAINING
        self._contents[self.routes[product]].add(product)
        return self.routes[product]

    def rename(self, product: str, name: str) -> list[int]:
        """Returns the lanes that hold it. They need not be emptied."""
        lanes = [lane for lane, products in self._contents.items() if product in products]
        for lane in lanes:
            self._contents[lane] = self._contents[lane] - {product} | {name}
        self.reroute(self.routes)
        return lanes

    def clear(self, lane: int) -> set[str]:
        """Returns the products that are gone from it."""
        gone = self.leftovers(lane)
        self._contents[lane] -= gone
        self.reroute(self.routes)
        return gone
