"""A whole `asofml run` against the hand-written script of by_hand.py, each from a cold process."""

import json
import sys

from benchmarks.harness import command, row
from benchmarks.tasks import SEARCH, flat_project, flights_project

if __name__ == "__main__":
    row("task", "asofml", "by hand", "lead", "AUC of each", "gates' share")
    for kind in sys.argv[1:] or ("flat", "flights"):
        folder = flat_project("flat", 400_000, SEARCH) if kind == "flat" else flights_project()
        ours = command("asofml", "run", "task.yaml", "--json", folder=folder)
        theirs = command("python", "-m", "benchmarks.by_hand", kind, folder=folder)
        summary = json.loads(ours.output)
        scores = f"{summary['metrics']['auc']:.3f}, {float(theirs.output.split()[-1]):.3f}"
        share = f"{summary['seconds']['gates'] / ours.seconds:.0%}"
        row(kind, ours.seconds, theirs.seconds, f"{theirs.seconds / ours.seconds:.1f}x", scores, share)
