"""100M events and 10M labels, half of each on one key, with a 4 GB heap, against a tenth of that."""

import sys

import asofml
from asofml.task.load import validate_task
from asofml.task.origin import Origin
from benchmarks.features import our_lookup, our_windows
from benchmarks.harness import WORK, Shape, command, row, timed

SIZES = [Shape("10M events", skew="half"), Shape("100M events", 100_000_000, 2_000_000, skew="half")]
SETTINGS = {
    "name": "scale",
    "spark": {"memory": "4g"},
    "sources": {"s": {"table": "s"}},
    "labels": {"source": "s"},
    "features": {"g": {"columns": "x"}},
}


def measure(shape: Shape) -> None:
    spark = asofml.start_spark(validate_task(SETTINGS, Origin()))

    def write(method: object, each: Shape) -> float:
        labels, events = map(spark.read.parquet, each.paths(spark))
        return timed(lambda: method(labels, events, each).write.mode("overwrite").parquet(str(WORK / "out" / "scale")))

    for method in (our_windows, our_lookup):
        write(method, Shape("warm-up", 3_000_000, skew="half"))
        print(write(method, shape))
        assert spark.read.parquet(str(WORK / "out" / "scale")).count() == shape.events // 10


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(SIZES[int(sys.argv[1])])
    else:
        row("input", "windows", "lookup", "driver MB", "largest worker MB")
        for at, size in enumerate(SIZES):
            cost = command("python", "-m", "benchmarks.scale", at, folder=WORK / "scale")
            row(size.name, *map(float, cost.output.split()), cost.driver_mb, cost.worker_mb)
