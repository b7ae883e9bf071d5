"""The part of the register stage that scores the champion, with its own stored task, on the new test rows."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import DataFrame

from asofml.errors import GateError, InputError
from asofml.evaluation.comparison import compare
from asofml.evaluation.scoring import with_vectors
from asofml.labels.split import by_hash
from asofml.registry.packaging import StoredModel
from asofml.registry.store import Registry, Version
from asofml.runs.pipelines import load_pipeline
from asofml.runs.records import Comparison, Evaluated, Featured, Fitted, Labelled
from asofml.runs.run import Run
from asofml.runs.session import semantics
from asofml.sql import clock
from asofml.sql.columns import PREDICT_AT, SIDE, col
from asofml.task.task import Task, digest


def compare_with(run: Run, store: Registry, version: Version) -> Comparison | str:
    """A comparison, or why there can be none."""
    task, classes, scratch = run.task, run.result(Labelled).classes, run.path("champion")
    try:
        champion = StoredModel.of(store, version, task)
        kind, their_classes = champion.task.modelling.task, champion.evidence.labelled.classes
        if kind != task.modelling.task or (kind == "binary" and their_classes != classes):
            return "it predicts another kind of target"
        model, ours = champion.pipeline(store, run.storage, scratch), run.rows(Evaluated)
        if kind == "clustering":
            ours = with_vectors(
                load_pipeline(run.storage, run.output(Fitted, "model")), run.rows(Featured).where(col(SIDE) == "test")
            )
        with _features(run, champion.task) as table:
            theirs = with_vectors(model, _untrained(champion, table))
            return (
                compare(task.modelling, classes, ours, theirs)
                or "they have no test rows in common that the metric can judge"
            )
    except (InputError, GateError) as error:
        return f"its stored task no longer runs ({' '.join(str(error).split())[:300]})"
    finally:
        run.storage.delete(scratch)


def _rows_definition(task: Task) -> str:
    return digest(task.timezone, task.sources, task.labels, task.features, task.split.keys)


@contextmanager
def _features(run: Run, task: Task) -> Iterator[DataFrame]:
    if _rows_definition(task) == _rows_definition(run.task):
        yield run.rows(Featured).where(col(SIDE) == "test")
        return
    from asofml.jobs.build_features import build
    from asofml.jobs.ingest_sources import ingest
    from asofml.jobs.split_labels import split

    aside = Run.begin(run.spark, task, run.cutoff, f"{run.folder.rpartition('/')[2]}-champion")
    try:
        ingest(aside)
        split(aside, training=False)
        build(aside)
        with semantics(run.spark, task.timezone):
            yield aside.rows(Featured)
    finally:
        aside.finish()


def _untrained(champion: StoredModel, table: DataFrame) -> DataFrame:
    if not champion.task.splits_by_time:
        return by_hash(champion.task, table).where(col(SIDE) == "test")
    first = champion.evidence.labelled.sides["test"].first
    assert first
    return table.where(col(PREDICT_AT) >= clock.instant(first))
