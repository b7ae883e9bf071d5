"""Spark's daemon of Python workers, which runs a full garbage collection after every task, made cheaper."""

from pyspark.daemon import manager

from asofml.runs.garbage import spare_imports

if __name__ == "__main__":
    spare_imports()
    manager()
