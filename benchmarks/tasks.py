"""Generated projects of several kinds and sizes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from benchmarks.harness import Shape, fresh

SEARCH = {"logistic_regression": {"regParam": [0.01, 0.1]}, "xgboost": {"max_depth": [4, 6]}}
KINDS = ("flat", "300 features", "text", "many categories", "regression", "clustering")


def flat_project(kind: str, rows: int) -> Path:
    """Twelve numbers with gaps and four small categories, and more as the kind says."""
    random, folder = np.random.default_rng(0), fresh(f"{kind}-{rows}".replace(" ", "-"))
    numbers = random.normal(0, 1, (rows, 296 if kind == "300 features" else 12)).round(3)
    signal = numbers[:, 0] + numbers[:, 1] * numbers[:, 2] + random.normal(0, 1, rows)
    table = pd.DataFrame(np.where(random.random(numbers.shape) < 0.05, np.nan, numbers)).add_prefix("n")
    table = table.assign(
        **{
            f"c{at}": random.choice([f"value {each}" for each in range(size)], rows)
            for at, size in enumerate((3, 8, 20, 50))
        }
    )
    if kind == "text":
        words = np.array([f"word{at}" for at in range(5000)])[random.zipf(1.3, (rows, 12)) % 5000]
        table["note"] = [
            " ".join(each) + (" good" if value > 1 else "") for each, value in zip(words, signal, strict=True)
        ]
    if kind == "many categories":
        table["shop"] = [f"s{each}" for each in random.integers(0, rows // 4, rows)]
    table = table.assign(
        id=np.arange(rows),
        **{} if kind == "clustering" else {"y": signal.round(3) if kind == "regression" else signal > 0.5},
    )
    table.to_parquet(folder / "rows.parquet", row_group_size=100_000)
    model = (
        {"task": kind}
        if kind in ("regression", "clustering")
        else {"task": "binary"} | ({"candidates": SEARCH} if kind == "flat" else {})
    )
    labels = {"source": "rows", "id": "id"} | ({} if kind == "clustering" else {"target": "y"})
    task = {
        "name": "flat",
        "sources": {"rows": {"path": "rows.parquet"}},
        "labels": labels,
        "features": {"row": {"columns": "*"}},
        "model": model,
    }
    (folder / "task.yaml").write_text(json.dumps(task, indent=1))
    return folder


def events_project(spark: SparkSession, events: int) -> Path:
    """Skewed events, a tenth as many labels, 15 window aggregates and a lookup."""
    folder = fresh(f"events-{events}")
    labels, stored = Shape("events", events, events // 50, skew="zipf").paths(spark)
    spark.read.parquet(labels).withColumn("y", F.rand(0) < 0.2 + 0.3 / F.log(F.col("k") + 3)).write.parquet(
        str(folder / "labels")
    )
    aggregates = {"windows": ["7d", "30d", "365d"], "aggregate": {"v0": ["count", "sum", "mean", "min", "max"]}}
    task = {
        "name": "events",
        "sources": {"labels": {"path": "labels"}, "events": {"path": stored, "time": "t", "delay": "1h"}},
        "labels": {"source": "labels", "id": "id", "predict_at": "t", "horizon": "1d", "target": "y"},
        "features": {
            "past": {"source": "events", "keys": "k", **aggregates},
            "last": {"source": "events", "keys": "k", "columns": "v0"},
        },
        "split": {"test": "60d"},
        "model": {"task": "binary", "candidates": SEARCH},
    }
    (folder / "task.yaml").write_text(json.dumps(task, indent=1))
    return folder
