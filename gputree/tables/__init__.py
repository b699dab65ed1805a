"""Any table that a user passes, as a table that the engine reads."""

from gputree.tables.codings import FLOATS
from gputree.tables.reading import accept, encode, learn, names_of, relearn, searchable

__all__ = ["FLOATS", "accept", "encode", "learn", "names_of", "relearn", "searchable"]
