"""Tasks and feature tables for testing the Pipeline without running the stages before it."""

from pyspark.sql import functions as F

from asofml.task.load import validate_task
from asofml.task.origin import Origin


def task_for(columns, timed=False, **model):
    """The features are named as the columns are."""
    labels = {"source": "rows"} | ({} if model.get("task") == "clustering" else {"target": "y"})
    content = {"name": "t", "sources": {"rows": {"path": "rows.csv"}}, "features": {"": {"columns": list(columns)}}}
    content |= (
        {"labels": labels | {"predict_at": "t", "horizon": "1d"}, "split": {"test": "1d"}}
        if timed
        else {"labels": labels}
    )
    return validate_task(content | {"model": {"task": "binary"} | model}, Origin())


def table_of(spark, rows):
    frame = spark.createDataFrame(rows.assign(__row=range(len(rows)))).coalesce(1)
    return frame.withColumns(
        {"__draw": F.pmod(F.xxhash64("__row"), F.lit(2**40)), "__side": F.lit("train")}
    ).localCheckpoint()
