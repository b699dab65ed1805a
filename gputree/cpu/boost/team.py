"""What a team's members share, what each has to itself, and how they wait for each other."""

import os
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gputree.cpu.boost.unusual import Unusual
from gputree.cpu.intrinsics import cell_address
from gputree.engine.records import Array
from gputree.jit import inlined

_SPINS = 4000  # before a waiting thread offers its core to others


class Binned(NamedTuple):
    by_row: Array  # [row, feature], for histograms
    by_feature: Array  # [feature, row], for partitions
    unusual: Unusual  # if it lists them, it takes the place of `by_row`
    features: Array


class Team(NamedTuple):
    size: int
    n_parts: int  # of a histogram: one for each member, or 1 if each counts only its own features
    slopes: Array  # [row]
    histograms: Array  # the slots, then one for each part after the first
    cuts: Array  # [turn, child, member]: the best in that member's features
    largest: Array  # [member]: the `magnitude_bits` of its gradients and of its hessians
    arrivals: Array  # at all barriers so far
    stop: Array  # `Workers.stop`


class Room(NamedTuple):
    """One member's. All members keep the same nodes, with their own rows or all in them."""

    member: int
    first_row: int  # of those in its nodes
    own_rows: tuple[int, int]  # whose slopes and predictions it writes
    own_features: tuple[int, int]  # that it searches
    rows: Array  # those drawn for the tree, node by node; then the others
    spare: Array
    ranges: Array  # [node]: the start and stop of its drawn rows, and of its others
    nodes: Array
    cuts: Array
    amounts: Array
    units: Array  # of the latest gradients and hessians
    heap: Array
    free_slots: Array
    tile: Array
    allowed: Array  # [child, feature]
    sides: Array  # [code]
    keys: Array
    order: Array


@intrinsic
def _count_in(_typing: Any, array: Any, _cell: Any) -> Any:
    """Add one, atomically, and publish this thread's writes. Returns the number before."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        address = cell_address(context, builder, signature, operands)
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "acq_rel")

    return types.int64(array, types.intp), emit


@intrinsic
def _read(_typing: Any, array: Any, _cell: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.load_atomic(
            cell_address(context, builder, signature, operands), "acquire", 8
        )

    return types.int64(array, types.intp), emit


@intrinsic
def _give_way(_typing: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, _operands: Any) -> None:
        name = "SwitchToThread" if os.name == "nt" else "sched_yield"
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])

    return types.void(), emit


@inlined
def is_given_up(team: Team) -> bool:
    return _read(team.stop, 0) != 0


@inlined
def n_meetings(team: Team) -> int:
    """The same for all members, since the next cannot end without this one."""
    return _read(team.arrivals, 0) // team.size


@inlined
def meet(team: Team) -> bool:
    """Wait for all members. After False the fit is given up, and nothing shared can be trusted."""
    everyone, spins = (_count_in(team.arrivals, 0) // team.size + 1) * team.size, 0
    while _read(team.arrivals, 0) < everyone and not is_given_up(team):
        spins += 1
        if spins > _SPINS:
            _give_way()
    return not is_given_up(team)
