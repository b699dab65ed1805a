"""Categories that are one thing written in several ways."""

import unicodedata
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from gputree.cli.cells import Cells
from gputree.cli.sources import arrow, compute

_MOST_COMPARED = 10_000


def _meaning(text: str) -> object:
    """What another program's way of writing the same value would share with it."""
    with suppress(InvalidOperation):
        if (number := Decimal(text)).is_finite():
            return number
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    return text.lower() if text.lower() in ("true", "false") else text


def lookalikes(column: Any) -> tuple[str, str] | None:
    """Two values of a text column that differ only in case or spelling, if any do."""
    seen: dict[object, str] = {}
    for text in column.drop_null().unique()[:_MOST_COMPARED].to_pylist():
        if (first := seen.setdefault(_meaning(text.casefold()), text)) != text:
            return first, text
    return None


class Speller:
    """Writes a file's values as the model's categories were written, and counts the new ones."""

    def __init__(self, categories: list[str]) -> None:
        self._exact, self.n_new = set(categories), 0
        self._by_meaning = {_meaning(text): text for text in reversed(categories)}

    def respelled(self, cells: Cells, column: Any) -> Any:
        text = column.cast(arrow.string())
        distinct = text.unique()
        spellings, is_new = [], []
        for raw, known in zip(distinct.to_pylist(), cells.known(distinct).to_pylist(), strict=True):
            exact = next((own for own in (raw, known) if own in self._exact), None)
            spellings.append(
                known and self._by_meaning.get(_meaning(known)) if exact is None else exact
            )
            is_new.append(known is not None and spellings[-1] is None)
        places = compute.index_in(text, distinct)
        self.n_new += compute.sum(
            compute.take(arrow.array(is_new, arrow.bool_()), places), min_count=0
        ).as_py()
        return compute.take(arrow.array(spellings, arrow.string()), places)
