"""Holding a frame's rows for the many passes of a fit."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import DataFrame


@contextmanager
def held(frame: DataFrame) -> Iterator[DataFrame]:
    """The rows, computed once. Unlike a cache, this also spares each later job the planning of their lineage."""
    kept = frame.localCheckpoint()
    try:
        yield kept
    finally:
        kept._jdf.queryExecution().analyzed().rdd().unpersist(False)
