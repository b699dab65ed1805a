"""What the CPU's stages share during one fit."""

from dataclasses import dataclass, field

import numpy as np

from gputree.cpu.workers import Workers
from gputree.engine.records import Entries, Rules
from gputree.table import Table


@dataclass
class State:
    X: np.ndarray
    table: Table
    rules: Rules
    entries: Entries
    spare: Entries  # as long as `entries`
    workers: Workers
    # Only large tables have these.
    codes: np.ndarray = field(init=False)  # [row, feature]
    marks: np.ndarray = field(init=False)  # [entry]
    histograms: np.ndarray = field(init=False)  # [slot, feature, bin, channel]
