"""The Pipeline's last stage: whichever algorithm a candidate names, so that several compete in one search."""

import math
from importlib import import_module
from typing import Any

from pyspark.errors import IllegalArgumentException
from pyspark.ml import Estimator, PipelineModel
from pyspark.ml.linalg import SparseVector
from pyspark.ml.param import Param, Params
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from asofml.errors import suggest
from asofml.sql.columns import TARGET, col, counts_by, type_of
from asofml.sql.failures import SPARK_ERRORS, first_line
from asofml.task.algorithms import ALGORITHMS
from asofml.task.model import Candidate
from asofml.task.task import Task
from asofml_model.stages import FEATURES, PREDICTION, PREFIX, PROBABILITY, Outputs

_LABEL, _WEIGHT = f"{PREFIX}label", f"{PREFIX}weight"
# XGBoost's result depends on its number of workers, so small data gets one on any machine.
_VALUES_PER_WORKER = 30_000_000


def estimator_for(task: Task, candidate: Candidate) -> Any:
    """The candidate as a stock estimator. A value that Spark rejects is a mistake in the task."""
    model = task.modelling
    module, _, name = ALGORITHMS[candidate.algorithm].estimators[model.task].rpartition(".")
    kind = getattr(import_module(module), name)
    columns = {"features": FEATURES, "prediction": PREDICTION} | (
        {} if model.task == "clustering" else {"label": _LABEL}
    )
    if model.classifies:
        columns |= {"probability": PROBABILITY, "raw_prediction": f"{PREFIX}margin"}
    if model.class_weights:
        columns["weight"] = _WEIGHT
    if candidate.algorithm == "xgboost":
        return kind(
            **{f"{role}_col": column for role, column in columns.items()},
            random_state=model.seed,
            verbose=False,
            **candidate.settings,
        )
    try:
        estimator = kind(**candidate.settings)
        estimator._set(**{f"{role.replace('_p', 'P')}Col": column for role, column in columns.items()})
        if estimator.hasParam("seed"):
            estimator.setSeed(model.seed)
        estimator._transfer_params_to_java()
    except (TypeError, IllegalArgumentException) as error:
        raise task.error(
            ("model", "candidates", candidate.algorithm), f"{first_line(error)} Correct that value."
        ) from None
    return estimator


class Learner(Estimator[PipelineModel]):
    candidate: Param[Candidate] = Param(Params._dummy(), "candidate", "The algorithm and its parameters.")

    def __init__(self, task: Task, classes: list[str]) -> None:
        super().__init__()
        self.task, self.classes = task, classes

    def _fit(self, dataset: DataFrame) -> PipelineModel:
        candidate, model = self.getOrDefault(self.candidate), self.task.modelling
        rows = dataset.select(FEATURES, *self._goal(dataset))
        estimator = estimator_for(self.task, candidate)
        if candidate.algorithm == "xgboost":
            estimator.setParams(**_sized_for(rows, candidate))
        try:
            fitted = estimator.fit(rows)
        except SPARK_ERRORS as error:
            if (at := str(error).find("XGBoostError: ")) < 0 or "arameter" not in str(error)[at : at + 300]:
                raise
            message = str(error)[at:].splitlines()[0].removeprefix("XGBoostError: ")
            raise self.task.error(("model", "candidates", "xgboost"), f"{message}. Correct that value.") from None
        outputs = Outputs.of(
            task=model.task,
            classes=self.classes,
            target_type=type_of(dataset, TARGET).simpleString() if self.classes else None,
            centres=[centre.tolist() for centre in fitted.clusterCenters()] if model.task == "clustering" else None,
        )
        return PipelineModel([fitted, outputs])

    def _goal(self, dataset: DataFrame) -> list[Column]:
        model = self.task.modelling
        if not model.classifies:
            return [col(TARGET).cast("double").alias(_LABEL)] if model.task == "regression" else []
        text = col(TARGET).cast("string")
        label = (F.array_position(F.array(*map(F.lit, self.classes)), text) - 1).cast("double").alias(_LABEL)
        if not model.class_weights:
            return [label]
        weights = self._weights(dataset, text)
        by_class = F.create_map(*(F.lit(each) for name in self.classes for each in (name, float(weights.get(name, 1)))))
        return [label, by_class[text].alias(_WEIGHT)]

    def _weights(self, dataset: DataFrame, text: Column) -> dict[str, float]:
        given = self.task.modelling.class_weights
        if not isinstance(given, dict):
            counts = counts_by(dataset, text)
            return {name: sum(counts.values()) / (len(counts) * count) for name, count in counts.items()}
        for name in given:
            if name not in self.classes:
                raise self.task.error(
                    ("model", "class_weights", name), f"there is no such class. {suggest(name, self.classes)}"
                )
        return given


def _sized_for(rows: DataFrame, candidate: Candidate) -> dict[str, Any]:
    vector = rows.select(FEATURES).head(1)[0][0]
    sparse = isinstance(vector, SparseVector)
    slots = rows.sparkSession.sparkContext.defaultParallelism
    wanted = math.ceil(rows.count() * len(vector.values if sparse else vector) / _VALUES_PER_WORKER)
    # More workers than task slots would wait for ever.
    sized: dict[str, Any] = {"num_workers": max(1, min(slots, int(candidate.settings.get("num_workers", wanted))))}
    return sized | ({"enable_sparse_data_optim": True, "missing": 0.0} if sparse else {})
