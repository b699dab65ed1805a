"""Training and prediction on a Dask cluster. docs/cluster.md says what travels, and why."""

from gputree.extras import optional

optional("distributed", "dask")
