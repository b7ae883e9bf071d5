"""Runs the named benchmarks, or all of them, each in a process of its own."""

import argparse
import subprocess
import sys

BENCHMARKS = ("features", "scale", "ingest", "search", "whole", "startup", "interfaces", "runs", "backfill")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
for name in parser.parse_args().names or BENCHMARKS:
    print(f"\n## {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
