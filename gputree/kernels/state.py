"""What the GPU's stages share during one fit. Tuples of arrays are ready kernel arguments."""

from dataclasses import dataclass, field

from gputree.engine.records import Entries, Rules
from gputree.kernels.runtime import Buffer
from gputree.table import Table


@dataclass
class State:
    n_rows: int
    table: Table
    rules: Rules
    entries: Entries
    spare: Entries  # as long as `entries`
    # Only large tables have these.
    codes: Buffer = field(init=False)  # [row, feature]
    words: Buffer = field(init=False)  # the same memory, eight bytes at a time
    marks: Buffer = field(init=False)  # [entry]
    histograms: Buffer = field(init=False)  # [slot, feature, bin, channel]
