"""A model's prediction as one SQL expression."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from gputree.estimators.classic_base import BaseClassicTree
from gputree.estimators.common import classes_of
from gputree.estimators.features import checked_names
from gputree.estimators.features import feature_names as own_names
from gputree.export.sums import Sums, sums_of
from gputree.export.view import View, check_model, has_rules
from gputree.rules.conditions import Branching, Condition, coding_of, listed_condition
from gputree.tables.codings import Schema
from gputree.tree import Tree

_INFINITY = "9e999"
_MOST_TERMS = 300  # in one sum, since databases nest at most 1,000 levels
_NEARLY_NOTHING = 1e-9  # less than any rule's vote


def _quoted(text: str, quote: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}.")
    return quote + text.replace(quote, 2 * quote) + quote


def _literal(value: Any) -> str:
    if isinstance(value, np.timedelta64):
        raise ValueError("The model uses durations, which databases do not write alike.")
    if isinstance(value, np.datetime64):
        unit = value.dtype if value.dtype == "M8[D]" else np.result_type(value, "M8[s]")
        text = str(np.datetime_as_string(value.astype(unit)))
        return _quoted(text.replace("T", " "), "'")
    if isinstance(value, float | np.floating):
        if math.isinf(value):
            return "-" * int(value < 0) + _INFINITY
        text = repr(float(value))
        return text if "e" in text else text + "e0"  # or DuckDB would read a decimal
    return _quoted(value, "'") if isinstance(value, str) else str(value).upper()


class _Writer:
    def __init__(self, names: list[str], schema: Schema, table: str | None) -> None:
        self._names, self._schema = names, schema
        self._prefix = "" if table is None else _quoted(table, '"') + "."

    def column(self, feature: int) -> str:
        if coding_of(self._schema, feature).is_zoned:
            raise ValueError(
                f"{self._names[feature]!r} has a time zone, which databases do not treat alike."
            )
        return self._prefix + _quoted(self._names[feature], '"')

    def test(self, condition: Condition) -> str:
        """True of the known values that meet it, and false or null of missing ones and NaN."""
        column, coding = self.column(condition.feature), coding_of(self._schema, condition.feature)
        if condition.categories is not None and coding.categories is not None:
            listed = ", ".join(map(_literal, coding.categories[condition.categories]))
            return f"{column} IN ({listed})" if listed else "FALSE"
        if condition.low is None and condition.high == math.inf and coding.dtype.kind != "f":
            return f"{column} IS NOT NULL"
        is_above = condition.low is not None
        border: Any = condition.high if condition.low is None else condition.low
        # A column of integers may later hold fractions, and one of days may hold hours.
        if coding.levels is not None or coding.dtype.kind in "mM":
            border = coding.in_own_type(border)
            if coding.dtype == "M8[D]":
                next_day = _literal(border + np.timedelta64(1, "D"))
                return f"{column} {'>=' if is_above else '<'} {next_day}"
        test = f"{column} {'>' if is_above else '<='} {_literal(border)}"
        # In DuckDB, NaN is above infinity.
        return (
            f"{test} AND {column} <= {_INFINITY}"
            if is_above and isinstance(border, float)
            else test
        )

    def tree(self, tree: Tree, outcome: Callable[[int], str]) -> str:
        """The largest child goes on in the same CASE, so nesting grows as the size's logarithm."""
        branching = Branching(tree)

        def case(node: int) -> str:
            parts = []
            while children := branching.children(node):
                largest = max(children, key=tree.spans.item)
                conditions = {child: branching.condition(child) for child in children}
                for child, condition in conditions.items():
                    if child != largest:
                        test = self._branch(condition, conditions[largest], tree)
                        parts.append(f"WHEN {test} THEN {case(child)}")
                if tree.branches:
                    parts += self._strays(
                        list(conditions.values()), conditions[largest], outcome(node)
                    )
                node = largest
            return (
                "CASE " + "\n".join([*parts, f"ELSE {outcome(node)} END"])
                if parts
                else outcome(node)
            )

        return case(0)

    def _branch(self, condition: Condition, other: Condition, tree: Tree) -> str:
        if not condition.takes_missing:
            return self.test(condition)
        if tree.branches:
            other = self._all_categories(condition.feature)
        return f"({self.test(other)}) IS NOT TRUE"

    def _all_categories(self, feature: int) -> Condition:
        return Condition(feature, categories=np.arange(np.size(self._schema[feature].categories)))  # type: ignore[arg-type]

    def _strays(self, conditions: list[Condition], largest: Condition, own: str) -> list[str]:
        """A classic split's rows that take no branch: they stay, or would spread."""
        parts = []
        if largest.categories is not None:
            every = self._all_categories(largest.feature).categories
            lacking = np.setdiff1d(every, np.concatenate([each.categories for each in conditions]))  # type: ignore[arg-type]
            if len(lacking):
                parts.append(f"WHEN {self.test(largest._replace(categories=lacking))} THEN {own}")
        return parts + [f"WHEN ({self.test(largest)}) IS NOT TRUE THEN NULL"] * (
            not largest.takes_missing
        )


def _total(terms: list[str]) -> str:
    while len(terms) > _MOST_TERMS:
        starts = range(0, len(terms), _MOST_TERMS)
        terms = [f"({_total(terms[start : start + _MOST_TERMS])})" for start in starts]
    return "\n+ ".join(terms)


def _greatest(labels: Any, scores: list[str]) -> str:
    """The label with the highest score. On a tie, the first."""
    if len(scores) == 2:
        first, second = map(_literal, labels)
        return f"CASE WHEN {scores[1]}\n> {scores[0]}\nTHEN {second} ELSE {first} END"
    rows = "\nUNION ALL ".join(
        f"SELECT {_literal(label)} AS _gputree_label, {place} AS _gputree_place, "
        f"{score} AS _gputree_score"
        for place, (label, score) in enumerate(zip(labels, scores, strict=True))
    )
    order = "ORDER BY _gputree_score DESC, _gputree_place"
    return f"(SELECT _gputree_label FROM ({rows}) AS _gputree\n{order} LIMIT 1)"


def _of_sums(writer: _Writer, sums: Sums) -> str:
    classes = sums.classes
    if classes is not None and len(sums.trees) == 1 and sums.channels is None:
        labels = classes[sums.trees[0].best_class[:, 0]]
        return writer.tree(sums.trees[0], lambda node: _literal(labels[node]))

    def term(tree: Tree, column: int) -> str:
        return writer.tree(tree, lambda node: _literal(tree.value.item(node, 0, column)))

    scores = []
    for channel, base in enumerate(sums.base.tolist()):
        if sums.channels is None:
            total = _total([term(tree, channel) for tree in sums.trees])
            scores.append(f"({total}) / {sums.divisor}" if sums.divisor > 1 else total)
        else:
            own = sums.trees[channel :: len(sums.base)]
            scores.append(f"({_total([_literal(base), *(term(tree, 0) for tree in own)])})")
    if classes is None:
        return f"EXP{scores[0]}" if sums.is_log else scores[0]
    if len(classes) == 1:
        return _literal(classes[0])
    return _greatest(classes, scores if len(scores) > 1 else ["0", *scores])


def _of_rules(writer: _Writer, model: Any) -> str:
    (book,), classes = model._books, model.classes_
    tests = [
        " AND ".join(
            writer.test(listed_condition(book.conditions, place)) for place in range(*span)
        )
        for span in pairwise(book.borders)
    ]
    rules, default = book.rules[:-1], classes[book.rules["label"][-1]]
    if book.is_ordered or not tests:
        parts = [
            f"WHEN {test} THEN {_literal(classes[label])}\n"
            for test, label in zip(tests, rules["label"], strict=True)
        ]
        return f"CASE {''.join(parts)}ELSE {_literal(default)} END" if parts else _literal(default)
    votes: list[list[str]] = [["0"] for _ in classes]
    for test, (label, vote) in zip(tests, rules[["label", "vote"]].tolist(), strict=True):
        votes[label].append(f"CASE WHEN {test} THEN {_literal(vote)} ELSE 0 END")
    return _greatest([*classes, default], [*map(_total, votes), _literal(_NEARLY_NOTHING)])


def _of_classic(writer: _Writer, model: Any, null_if_missing: bool) -> str:
    if len(model._trees) > 1:
        raise ValueError("SQL cannot give C5.0's blend of several trials.")
    if has_rules(model):
        return _of_rules(writer, model)
    if not null_if_missing:
        raise ValueError(
            "This tree sends a row with a missing value down every branch, in fractions, which "
            "SQL cannot. Pass null_if_missing=True to give such rows NULL, or fit with rules=True."
        )
    labels = model.classes_[View(model, 0).labels[:, 0]]
    return writer.tree(model.tree_, lambda node: _literal(labels[node]))


def export_sql(
    model: Any,
    *,
    feature_names: Any = None,
    table: str | None = None,
    null_if_missing: bool = False,
) -> str:
    """An expression that gives `predict`'s answer for a row of a table, in SQLite or DuckDB.

    `table` qualifies the columns. `null_if_missing` is for an ID3, C4.5 or C5.0 tree: a row that it
    would spread over several branches gets NULL.
    """
    check_model(model)
    names = checked_names("feature_names", feature_names, own_names(model))
    if any(own.dtype.kind in "SMm" for own in classes_of(model)):
        raise ValueError("Databases do not write classes of bytes or times alike. Fit on text.")
    if len({name.lower() for name in names}) < len(names):
        raise ValueError(
            "Some columns' names differ only in case, which SQL ignores. Pass feature_names."
        )
    if isinstance(model, BaseClassicTree):
        return _of_classic(_Writer(names, model.tree_.schema, table), model, null_if_missing)
    if null_if_missing:
        raise ValueError(
            "null_if_missing is only for ID3, C4.5 and C5.0: this model routes missing values."
        )
    sums = sums_of(model, "SQL")
    return _of_sums(_Writer(names, sums.trees[0].schema, table), sums)
