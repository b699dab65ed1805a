"""The seam: everything that the grower asks of a device.

Each call covers a batch of nodes. Arguments and results are small host arrays of the records in
`engine.records`; the table, its codes, the entries and the histograms stay with the backend.
"""

from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from gputree.engine.children import Borders
from gputree.engine.classic.records import Method
from gputree.engine.fixed_point import count_sums
from gputree.engine.records import Entries, Rules
from gputree.engine.subsets import Tallies
from gputree.workers import Workers


class Place(NamedTuple):
    """One device, and a table that it can read. On a cluster, both are spread over the workers."""

    xp: ModuleType  # makes that device's arrays
    X: Any
    workers: Workers


def tree_bytes(rules: Rules) -> int:
    """About what a growing tree takes for each entry: copies of it, and two nodes with values."""
    return 150 + 24 * count_sums(rules)


class Backend(Protocol):
    histogram_bytes: int  # how much memory the histograms of open nodes may take
    is_exact: bool  # whether `grow_subtrees` takes a node of any size
    whole_rows: int  # it also takes large nodes up to this size, and finishes them from histograms
    solo_rows: int  # after `reserve`; if it is not 0, the backend is `Solo`

    def start(self, entries: Entries, rules: Rules) -> None:
        """Begin a batch of trees. It takes over `entries`, which are arrays of its own device."""

    def quantize(self, n_bins: int) -> None:
        """Give every value a bin code, from a sample of the entries. Only the first call counts."""

    def reserve(self, n_trees: int, n_slots: int) -> None:
        """Give each tree of the batch its own codes, and make room for `n_slots` histograms."""

    def zoom(self, nodes: np.ndarray, features: np.ndarray, pieces: np.ndarray) -> None:
        """Bin one feature of each node again, on that node's own values."""

    def build_histograms(self, nodes: np.ndarray, parent_slots: np.ndarray) -> None:
        """Fill each node's slot. Subtracting it from its parent's leaves its sibling's."""

    def find_cuts(self, nodes: np.ndarray) -> np.ndarray:
        """Each node's best CUT between bins, among the features that thresholds cut."""

    def read_histograms(self, nodes: np.ndarray, features: np.ndarray) -> np.ndarray:
        """`histograms[node, feature]`, for some features."""

    def tally(self, nodes: np.ndarray, features: np.ndarray) -> Tallies:
        """Each node's sums by category, with a tally's rows in any order. Good until the next."""

    def part_rows(self, n_entries: int) -> int:
        """The largest piece that it wants when a batch has `n_entries` entries."""

    def mark(self, pieces: np.ndarray, cuts: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """Mark each entry by its node's cut. Returns a CENSUS per piece and window."""

    def refine(
        self,
        nodes: np.ndarray,
        pieces: np.ndarray,
        cuts: np.ndarray,
        windows: np.ndarray,
        offsets: np.ndarray,
    ) -> np.ndarray:
        """The windows with their best cuts. `offsets[piece, side]` places their marked entries."""

    def partition(self, nodes: np.ndarray, pieces: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """Move marked entries to their children. Returns an EXTENT per piece and child."""

    def grow_subtrees(self, nodes: np.ndarray, min_gain: float) -> tuple[np.ndarray, np.ndarray]:
        """Finish nodes, given largest first. Returns their SPLITs, and how many each has.

        Parents are counted from their own subtree's first split.
        """

    def summarize_leaves(self, borders: np.ndarray) -> np.ndarray:
        """The summary of each run of entries `borders[i]` to `borders[i + 1]`."""

    def host_entries(self) -> Any:
        """The `Entries`, in their present order. A cluster's have only `spans.Held.read`."""


class Solo(Protocol):
    def split_solo(
        self, nodes: np.ndarray, borders: Borders, min_gain: float
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Split large nodes of up to `solo_rows` many levels deep. It takes all the slots.

        Returns each one's SPLITs and the nodes that it leaves open, whose parents count from 0.
        """


class Device(Backend, Protocol):
    """One machine's backend. Forests and classic trees need one, and so does a cluster's worker."""

    def plan_teams(self, n_trees: int, n_entries: int, n_threads: int) -> tuple[int, int]:
        """How many teams should grow a forest's trees of that size, and how many in a batch."""

    def fork(self, team: int, workers: Workers) -> AbstractContextManager[Backend]:
        """One team's backend, with the same table and bins. This one has grown no tree."""

    def start_on(
        self, entries: Entries, rules: Rules, rows: np.ndarray, codes: Any, sources: np.ndarray
    ) -> None:
        """As `start`, for host entries whose row i is `rows[i]` of the table.

        Its codes are row `sources[i]` of some earlier `current_codes`, or None if none are needed.
        """

    def current_codes(self) -> Any:
        """The first tree's, which no later stage changes until the next `start`."""

    def rate_cuts(self, nodes: np.ndarray, method: Method) -> tuple[np.ndarray, np.ndarray]:
        """For a classic tree, the TRIAL and the CUT of each node's every feature."""

    def grow_branches(self, nodes: np.ndarray, method: Method) -> tuple[np.ndarray, np.ndarray]:
        """As `grow_subtrees`, for a classic tree. Returns BRANCH records, each root's first."""

    def take_edges(self, edges: np.ndarray, borders: np.ndarray) -> None:
        """In place of `quantize`."""

    def take_codes(self, codes: np.ndarray, borders: np.ndarray) -> None:
        """In place of `quantize`."""

    def read_codes(self, rows: np.ndarray) -> np.ndarray:
        """`codes[row, feature]` of the first tree."""

    def recode(
        self, nodes: np.ndarray, features: np.ndarray, pieces: np.ndarray, edges: np.ndarray
    ) -> None:
        """As `zoom`, with these edges."""

    def read_windows(
        self, pieces: np.ndarray, offsets: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values and positions of the entries that `refine` would search."""

    def count_rights(self, pieces: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """How many entries of each piece `partition` will send right."""
