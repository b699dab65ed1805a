"""A model's rules as people read them."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gputree.devices import to_host
from gputree.extras import optional
from gputree.rules.book import RuleBook
from gputree.rules.conditions import Wording, listed_condition, value_text
from gputree.tables.codings import Schema


class Rule(NamedTuple):
    """Its figures count the training cases that meet its conditions, whatever other rules say."""

    conditions: tuple[str, ...]
    label: Any  # the class that it predicts
    cover: float
    errors: float
    confidence: float  # (cover - errors + 1) / (cover + 2)
    lift: float  # its confidence over its class's share of all cases

    def __str__(self) -> str:
        tests = "\n   and ".join(self.conditions)
        return (
            f"    if {tests}\n  then {value_text(self.label)}  (cover {self.cover:.6g}, errors "
            f"{self.errors:.6g}, confidence {self.confidence:.3f}, lift {self.lift:.2f})"
        )


class RuleSet(Sequence[Rule]):
    """A sequence of `Rule`s, and a `default` class for the rows that meet none.

    If it `is_ordered`, the first rule that a row meets decides. Otherwise all those vote.
    """

    def __init__(
        self,
        book: RuleBook,
        classes: np.ndarray,
        schema: Schema,
        names: list[str],
        encode: Callable[[Any], Any],
        n_jobs: int | None,
    ) -> None:
        self._book, self._classes, self._wording = book, classes, Wording(names, schema)
        self._encode, self._n_jobs = encode, n_jobs
        self.is_ordered, self.default = book.is_ordered, classes[book.rules["label"][-1]]

    def __len__(self) -> int:
        return len(self._book.rules) - 1

    def __getitem__(self, index: Any) -> Any:
        numbers, book = range(len(self))[index], self._book
        if isinstance(numbers, range):
            return [self[number] for number in numbers]
        conditions = tuple(
            self._wording(listed_condition(book.conditions, place))
            for place in range(*book.borders[numbers : numbers + 2])
        )
        label, *figures, _ = book.rules[numbers].tolist()
        return Rule(conditions, self._classes[label], *figures)

    def __str__(self) -> str:
        how = "the first that fires decides" if self.is_ordered else "those that fire vote"
        heading = f"{len(self)} rule{'s' * (len(self) != 1)}; {how}"
        rules = [f"Rule {number}\n{rule}" for number, rule in enumerate(self)]
        return "\n\n".join([heading, *rules, f"If none fires: {value_text(self.default)}"])

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        """Columns with a row for each rule. Any library's DataFrame takes them."""
        rules = self._book.rules[:-1]
        return {
            "conditions": [" and ".join(rule.conditions) for rule in self],
            "class": self._classes[rules["label"]],
            **{name: rules[name].copy() for name in Rule._fields[2:]},
        }

    def to_frame(self) -> Any:
        """A pandas DataFrame, indexed by the rules' numbers."""
        return optional("pandas", "files").DataFrame(self.to_dict()).rename_axis("rule")

    def fired(self, X: Any) -> list[list[int]]:
        """For each row, the numbers of the rules whose conditions it meets, in order."""
        matrix = self.fired_matrix(X)
        numbers, starts = matrix.indices.tolist(), matrix.indptr.tolist()
        return [numbers[start:stop] for start, stop in pairwise(starts)]

    def fired_matrix(self, X: Any) -> Any:
        """The same as a sparse boolean `[row, rule]` array."""
        return self._book.fired(to_host(self._encode(X)), self._n_jobs)
