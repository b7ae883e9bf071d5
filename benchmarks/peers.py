"""The other ways to compute point-in-time features. Each takes labels, events and their shape."""

from collections.abc import Callable

import duckdb
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from benchmarks.harness import Shape

DAY = 86_400_000_000
AGGREGATES: dict[str, Callable[[Column], Column]] = {
    "count": F.count,
    "sum": F.sum,
    "mean": F.avg,
    "min": F.min,
    "max": F.max,
}


def windows_of(shape: Shape) -> list[int]:
    return [7, 30, 365] if shape.values == 1 else [7, 30, 90, 365]


def _filled(name: str, value: Column) -> Column:
    return F.coalesce(value, F.lit(0.0)) if name == "sum" else value


def union_and_window(labels: DataFrame, events: DataFrame, shape: Shape) -> DataFrame:
    both = labels.unionByName(events, allowMissingColumns=True).withColumn("micros", F.unix_micros("t"))
    ordered = Window.partitionBy(*shape.keys).orderBy("micros")
    features = [
        _filled(name, aggregate(F.col(column)).over(ordered.rangeBetween(-days * DAY, -1))).alias(
            f"{column}_{name}_{days}d"
        )
        for column in shape.columns
        for name, aggregate in AGGREGATES.items()
        for days in windows_of(shape)
    ]
    return both.select(*labels.columns, *features).where(F.col("id").isNotNull())


def range_join(labels: DataFrame, events: DataFrame, shape: Shape) -> DataFrame:
    """Spark picks a sort-merge join. Hinting a hash join made it slower."""
    events = events.select(
        *(F.col(key).alias(f"their_{key}") for key in shape.keys), F.unix_micros("t").alias("at"), *shape.columns
    )
    age = F.unix_micros("t") - F.col("at")
    matches = [F.col(key) == F.col(f"their_{key}") for key in shape.keys] + [
        age.between(1, max(windows_of(shape)) * DAY)
    ]
    features = {
        f"{column}_{name}_{days}d": _filled(name, aggregate(F.when(age <= days * DAY, F.col(column))))
        for column in shape.columns
        for name, aggregate in AGGREGATES.items()
        for days in windows_of(shape)
    }
    joined = labels.join(events, matches, "left")
    return joined.groupBy(*labels.columns).agg(*(value.alias(name) for name, value in features.items()))


def union_and_last(labels: DataFrame, events: DataFrame, shape: Shape) -> DataFrame:
    both = labels.unionByName(events, allowMissingColumns=True)
    so_far = (
        Window.partitionBy(*shape.keys)
        .orderBy("t", F.col("id").asc_nulls_first())
        .rowsBetween(Window.unboundedPreceding, 0)
    )
    found = (F.last(column, ignorenulls=True).over(so_far).alias(column) for column in shape.columns)
    return both.select(*labels.columns, *found).where(F.col("id").isNotNull())


def tempo(labels: DataFrame, events: DataFrame, shape: Shape) -> DataFrame:
    from tempo import TSDF

    joined = TSDF(labels, "t", shape.keys).asofJoin(TSDF(events, "t", shape.keys), right_prefix="their").df
    return joined.select(*labels.columns, *(F.col(f"their_{column}").alias(column) for column in shape.columns))


def _asof_sql(shape: Shape, labels: str, events: str, when: str) -> str:
    keys = " AND ".join(f"l.{key} = e.{key}" for key in shape.keys)
    return f"SELECT l.*, {', '.join(f'e.{column}' for column in shape.columns)} FROM {labels} {events} {when} {keys}"


def spark_asof(labels: DataFrame, events: DataFrame, shape: Shape) -> DataFrame:
    labels.sparkSession.conf.set("spark.sql.join.asofJoin.enabled", "true")
    query = _asof_sql(shape, "{labels} l", "LEFT ASOF JOIN {events} e", "MATCH_CONDITION (l.t >= e.t) ON")
    return labels.sparkSession.sql(query, labels=labels, events=events)


def duckdb_asof(labels: str, events: str, shape: Shape, out: str) -> None:
    query = _asof_sql(shape, f"'{labels}/*.parquet' l", f"ASOF LEFT JOIN '{events}/*.parquet' e", "ON l.t >= e.t AND")
    duckdb.sql(f"COPY ({query}) TO '{out}.parquet'")
