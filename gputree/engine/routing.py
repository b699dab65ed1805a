"""One step of a row's way down a finished tree."""

import math

from gputree.engine.arithmetic import at, choose
from gputree.engine.records import Array
from gputree.jit import inlined
from gputree.table import Table, value_at


@inlined
def is_split(routes: Array, node: int) -> bool:
    return routes[at(node)].feature >= 0


@inlined
def child_for(table: Table, row: int, routes: Array, missing_left: Array, node: int) -> int:
    route = routes[at(node)]
    value = value_at(table, row, route.feature)
    goes_left = missing_left[at(node)] != 0 if math.isnan(value) else value <= route.threshold
    return choose(goes_left, node + 1, route.right)
