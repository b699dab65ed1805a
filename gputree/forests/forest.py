"""A fitted forest. Its trees are kept packed, and made whole when they are asked for."""

from typing import Any, NamedTuple

from gputree.forests.bootstrap import Bootstrap
from gputree.forests.packing import Remainder, unpack
from gputree.grove import Grove
from gputree.tree import FORMAT, Tree, refuse_newer


class Addition(NamedTuple):
    """The trees that one call of `fit` added."""

    parameters: dict[str, Any]  # of a tree estimator
    bootstrap: Bootstrap | None
    n_rows: int
    states: list[int]  # each tree's `random_state`


class Forest:
    def __init__(
        self, grove: Grove, remainders: list[Remainder], fits: list[Addition], n_classes: list[int]
    ) -> None:
        self.grove, self.remainders, self.fits, self.n_classes = grove, remainders, fits, n_classes

    def __getstate__(self) -> dict[str, Any]:
        # Plain containers, so that pickles outlive our own layout.
        return {
            "format": FORMAT,
            "grove": self.grove,
            "remainders": [tuple(remainder) for remainder in self.remainders],
            "fits": [
                (fit.parameters, fit.bootstrap and tuple(fit.bootstrap), fit.n_rows, fit.states)
                for fit in self.fits
            ],
            "n_classes": self.n_classes,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        refuse_newer(state)
        fits = [
            Addition(parameters, drawn and Bootstrap(*drawn), n_rows, states)
            for parameters, drawn, n_rows, states in state["fits"]
        ]
        remainders = [Remainder(*fields) for fields in state["remainders"]]
        Forest.__init__(self, state["grove"], remainders, fits, state["n_classes"])

    def __len__(self) -> int:
        return len(self.remainders)

    def origins(self) -> list[tuple[Addition, int]]:
        """Each tree's fit and `random_state`."""
        return [(fit, state) for fit in self.fits for state in fit.states]

    def tree(self, number: int) -> Tree:
        return unpack(self.grove, number, self.remainders[number], self.n_classes)
