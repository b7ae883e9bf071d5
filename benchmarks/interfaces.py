"""Each interface on the flights at three sizes, each from a cold process. Arguments pick numbers of rows."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Cost, command, row
from benchmarks.tasks import FLIGHTS, flights_project

NOTEBOOK = """
import asofml
task = asofml.load_task("task.yaml")
rows = asofml.start_spark(task).read.csv("data/flights.csv", header=True)
asofml.build_features(task, rows).write.parquet("notebook")
"""
# {interface: (its command, whether it needs the home of `run`)}. The others begin with nothing stored.
INTERFACES = {
    "run": (("asofml", "run", "task.yaml", "--json"), True),
    "score": (("asofml", "score", "task.yaml", "--rows", "data/flights.csv", "--out", "scores"), True),
    "dag": (("asofml", "dag", "task.yaml", "--json"), False),
    "features": (("asofml", "features", "task.yaml", "--out", "table"), False),
    "audit": (("asofml", "audit", "task.yaml", "--features", "table"), False),
    "check": (("asofml", "check", "task.yaml"), False),
    "Python": (("python", "-c", NOTEBOOK), False),
}
AT_SCALE = ("run", "score", "features")


def cost_of(interface: str, folder: Path) -> Cost:
    arguments, trained = INTERFACES[interface]
    home = folder / "home" if trained else tempfile.mkdtemp(dir=folder)
    return command(*arguments, folder=folder, ASOFML_HOME=str(home))


if __name__ == "__main__":
    row("flights", *INTERFACES, "gates' share of run", "driver MB", "all processes MB")
    for rows in map(int, sys.argv[1:] or (2_000, FLIGHTS, 10 * FLIGHTS)):
        folder = flights_project(rows)
        costs = {name: cost_of(name, folder) for name in (INTERFACES if rows <= FLIGHTS else AT_SCALE)}
        run = costs["run"]
        share = f"{json.loads(run.output)['seconds']['gates'] / run.seconds:.0%}"
        seconds = (costs[name].seconds if name in costs else "" for name in INTERFACES)
        row(f"{rows:,}", *seconds, share, run.driver_mb, run.total_mb)
