"""Whole subtrees on single workers. In each turn, every worker grows a *lot* of nodes."""

import heapq
from typing import Any, NamedTuple

import numpy as np

from gputree.cluster.shard import Shard, device_for
from gputree.cluster.station import Address, here
from gputree.cpu.taking import take_rows
from gputree.engine.pieces import positions_in, starts_of
from gputree.engine.records import (
    NODE,
    NONE,
    SPLIT,
    Array,
    Entries,
    Rules,
    category_counts,
    join_records,
)
from gputree.engine.table import Frame
from gputree.grow.grower import Growth, are_large, finish_nodes
from gputree.grow.ledger import Ledger
from gputree.grow.spans import Held
from gputree.jit import compiled


class Parcel(NamedTuple):
    """One worker's entries of a lot, node after node."""

    sizes: np.ndarray
    numbers: np.ndarray  # of the rows, in the whole table
    targets: np.ndarray
    weights: np.ndarray  # empty in an unweighted fit
    codes: np.ndarray  # empty if no node is large
    values: list[np.ndarray]  # one matrix, or each column


def deal(sizes: np.ndarray, n_workers: int, lot_rows: int) -> list[list[np.ndarray]]:
    """`[turn][worker]`: the numbers of its nodes, from `sizes` that come largest first."""
    n_turns = -(-int(sizes.sum()) // (n_workers * lot_rows))
    lots: list[tuple[int, int, list[int]]] = [(0, lot, []) for lot in range(n_turns * n_workers)]
    for number, size in enumerate(sizes.tolist()):
        load, lot, numbers = lots[0]
        numbers.append(number)
        heapq.heapreplace(lots, (load + size, lot, numbers))
    dealt = [np.array(numbers, np.intp) for _, _, numbers in sorted(lots)]
    return [dealt[first : first + n_workers] for first in range(0, len(dealt), n_workers)]


def pack(shard: Shard, lots: list[np.ndarray], peers: list[Address]) -> None:
    """Leave a parcel for each peer."""
    nodes = join_records(lots, NODE)
    own = shard.own(nodes)
    rows, targets, weights = shard.entries_at(positions_in(own["start"], own["size"]))
    has_codes = len(rows) and are_large(shard.rules, nodes).any()
    numbers = shard.blocks.numbers_of(rows).astype(np.int32)
    weights = weights if shard.rules.weighted else np.empty(0)
    codes = shard.device.read_codes(rows) if has_codes else np.empty((0, 0), np.uint8)
    table = take_rows(shard.X, rows)
    values, start = table.columns if isinstance(table, Frame) else [table], 0
    for peer, sizes in zip(
        peers, np.split(own["size"], np.cumsum(list(map(len, lots[:-1])), dtype=int)), strict=True
    ):
        span = slice(start, start := start + int(sizes.sum()))
        by_entry = numbers[span], targets[span], weights[span], codes[span]
        here().outbox[peer.actor] = Parcel(sizes.copy(), *by_entry, [own[span] for own in values])


def _joined(arrays: Any) -> Any:
    filled = [array for array in arrays if len(array)]
    return np.concatenate(filled) if filled else None


def _unpacked(parcels: list[Parcel]) -> tuple[Any, np.ndarray | None, Entries]:
    """A table and its codes as they came, and entries in the order that one machine has."""
    nodes = np.concatenate([np.repeat(np.arange(len(own.sizes)), own.sizes) for own in parcels])
    numbers, targets, weights, codes = (
        _joined(own[field] for own in parcels) for field in range(1, 5)
    )
    order = np.argsort(nodes << 32 | numbers, kind="stable")
    entries = Entries(
        order.astype(np.int32), targets[order], np.ones(1) if weights is None else weights[order]
    )
    return _table_of([own.values for own in parcels if len(own.numbers)]), codes, entries


def _table_of(parts: list[list[np.ndarray]]) -> Any:
    """A worker that has spilled its matrix sends columns."""
    if all(own[0].ndim == 2 for own in parts):
        return np.concatenate([own[0] for own in parts])
    by_column = (own[0].T if own[0].ndim == 2 else own for own in parts)
    return Frame(list(map(np.concatenate, zip(*by_column, strict=True))))


def grow_lot(
    shard: Shard, nodes: np.ndarray, peers: list[Address], min_gain: float, n_bins: int
) -> tuple[np.ndarray, np.ndarray]:
    """As `Backend.grow_subtrees`."""
    parcels, rules, counts = here().fetch(peers), shard.rules, np.zeros(len(nodes), np.int64)
    if not len(nodes):
        return np.empty(0, SPLIT), counts
    X, codes, entries = _unpacked(parcels)
    del parcels
    device = device_for(X, shard.xp, shard.workers)
    device.start(Entries(*map(shard.xp.asarray, entries)), rules)
    if codes is not None:
        device.take_codes(codes, shard.borders)
    nodes["start"], nodes["parent"] = starts_of(nodes["size"]), NONE - 1 - np.arange(len(nodes))
    ledger, growth = Ledger(1, min_gain, None), Growth([len(entries.rows)], [], [], n_bins, None)
    finish_nodes(device, rules, growth, ledger, nodes, shard.workers)
    shard.lots.append(Held(rules, device.host_entries(), _categories_of(X, rules), shard.workers))
    (splits,) = ledger.final_splits()
    roots, ranks = np.empty((2, len(splits)), np.int64)
    _find_roots(splits, roots, ranks, counts)
    grouped = np.empty(len(splits), np.intp)
    grouped[starts_of(counts)[roots] + ranks] = np.arange(len(splits))
    return splits.take(grouped), counts


@compiled
def _find_roots(splits: Array, roots: Array, ranks: Array, counts: Array) -> None:
    """A root's first split has its number in place of a parent. Parents become ranks."""
    for index, split in enumerate(splits):
        is_first = split.parent < NONE
        roots[index] = root = NONE - 1 - split.parent if is_first else roots[split.parent]
        ranks[index], counts[root] = counts[root], counts[root] + 1
        split.parent = NONE if is_first else ranks[split.parent]


@np.errstate(invalid="ignore")
def _categories_of(X: Any, rules: Rules) -> Frame | None:
    """All that the assembler will read of a table. It reads no missing value."""
    counts = category_counts(rules).tolist()
    if not any(counts):
        return None
    unread = np.broadcast_to(np.uint8(0), X.shape[0])
    return Frame(
        [
            unread if not count else column.astype(np.uint8) if count <= 256 else column
            for column, count in zip(X.columns, counts, strict=True)
        ]
    )
