"""Rows that a user hands in to be scored or audited, read as the labels' source would be."""

from pyspark.sql import DataFrame

from asofml.errors import InputError
from asofml.runs.run import Run
from asofml.runs.snapshot import Snapshots
from asofml.sources.planning import mentioned
from asofml.sources.raw import Raw
from asofml.sources.readers import open_source
from asofml.sources.shaping import quickly_or_carefully, shape
from asofml.sql.columns import PREDICT_AT, find, unique
from asofml.sql.expressions import named, reads
from asofml.task.plan import Plan
from asofml.task.source import Source
from asofml.task.task import Task


def open_rows(run: Run, path: str) -> Raw:
    task = run.task
    spec = task.sources[task.labels.source]
    raw = _open(run, Source(path=path))
    if raw is not None and not spec.names:
        return raw
    # The file is laid out like the labels' own, so it needs the same settings.
    like = spec.model_copy(update={"path": path, "table": None, "jdbc": None})
    return raw if raw is not None and raw.textual.isdisjoint(raw.frame.columns) else _must_open(run, like)


def _open(run: Run, spec: Source) -> Raw | None:
    try:
        return _must_open(run, spec)
    except InputError:
        if not run.task.sources[run.task.labels.source].path:
            raise
        return None


def _must_open(run: Run, spec: Source) -> Raw:
    task, name = run.task, run.task.labels.source
    names = mentioned(task, name) | {PREDICT_AT, *(feature.casefold() for feature in task.feature_names)}
    return open_source(run.storage, _with_source(task, spec), name, names, None)


def _with_source(task: Task, spec: Source) -> Task:
    return task.model_copy(update={"sources": task.sources | {task.labels.source: spec}})


def shape_rows(task: Task, plan: Plan, raw: Raw, snapshots: Snapshots, learnt: dict[str, str]) -> DataFrame:
    """The rows with the columns that features read typed. `learnt` has the types that text was given in training."""
    labels = task.labels
    spec, present = task.sources[labels.source], raw.frame.columns
    types = {name: kind for name, kind in learnt.items() if find(name, present)} | spec.types
    wanted = [*plan.label_inputs, *(name for name in labels.identity if find(name, present))]
    if labels.timed:
        paths = reads(task, (), labels.predict_at).paths if labels.predict_at else ((PREDICT_AT,),)
        inputs = [named(path, [*present, *spec.derive]) or ".".join(path) for path in paths]
        given = find(PREDICT_AT, present) and PREDICT_AT not in (labels.predict_at or "").lower()
        wanted = [*wanted, *([PREDICT_AT] if given else inputs)]
        types |= {PREDICT_AT: "timestamp"} if given else {}
    task = _with_source(task, spec.model_copy(update={"types": types}))

    def work(raw: Raw, _: bool) -> DataFrame:
        try:
            return shape(task, labels.source, raw, unique(wanted), snapshots, complete=True)[0]
        except InputError as error:
            raise InputError(str(error) if raw.place in str(error) else f"{raw.place}: {error}") from None

    return quickly_or_carefully(raw.carefully(), "the rows", work)
