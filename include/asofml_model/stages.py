"""Stages that hold their settings as one JSON parameter."""

import json
from typing import Any, Self

from pyspark.ml import Model
from pyspark.ml.functions import vector_to_array
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsReader, DefaultParamsWritable, DefaultParamsWriter
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

FORMAT = 1
PREFIX = "__ml_"
FEATURES, PREDICTION, PROBABILITY = f"{PREFIX}features", f"{PREFIX}prediction", f"{PREFIX}probability"
ROW = "__row"
NULL_CATEGORY = "null"
# XGBoost works in single precision, and the square of anything larger overflows a scaler's variance.
_LARGEST = 3e38


def _col(name: str) -> Column:
    return F.col("`" + name.replace("`", "``") + "`")


class Configured(Model, DefaultParamsReadable, DefaultParamsWritable):
    spec: Param[str] = Param(Params._dummy(), "spec", "The stage's settings as JSON.", TypeConverters.toString)

    @classmethod
    def of(cls, **settings: Any) -> Self:
        return cls()._set(spec=json.dumps({"format": FORMAT, **settings}))

    @property
    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = json.loads(self.getOrDefault(self.spec))
        if settings["format"] > FORMAT:
            raise ValueError("This model was made by a newer asofml. Upgrade to load it.")
        return settings


def as_number(feature: str, kind: str) -> Column:
    """Times count in days since 1970. NaN and infinities are missing."""
    value = _col(feature)
    if kind in ("date", "timestamp"):
        return (
            F.unix_date(value.cast(kind)).cast("double") if kind == "date" else value.cast(kind).cast("double") / 86400
        )
    return F.when(F.abs(value.cast("double")) <= _LARGEST, value.cast("double"))


def as_category(feature: str, kind: str) -> Column:
    """Null is a category of its own. Real values carry a prefix, so that none can be mistaken for it."""
    value = F.unix_micros(_col(feature).cast(kind)) if kind == "timestamp" else _col(feature).cast(kind)
    return F.coalesce(F.concat(F.lit("="), value.cast("string")), F.lit(NULL_CATEGORY))


class Inputs(Configured):
    """Brings each feature into the form that its treatment needs, and marks missing numbers before any imputing.

    `columns` lists {feature, type, treatment, column, flag}. `rows` is a fingerprint of the rows that were fitted on.
    """

    def _transform(self, dataset: DataFrame) -> DataFrame:
        made = {}
        for each in self.settings["columns"]:
            feature, kind, treatment = each["feature"], each["type"], each["treatment"]
            if treatment in ("mean", "median", "mode"):
                made[each["column"]] = value = as_number(feature, kind)
                if each["flag"]:
                    made[each["flag"]] = value.isNull().cast("double")
            elif treatment == "tfidf":
                made[each["column"]] = F.coalesce(_col(feature).cast("string"), F.lit(""))
            elif treatment != "empty":
                made[each["column"]] = as_category(feature, kind)
        return dataset.withColumns(made)


class Encoding(Configured):
    """Replaces the category in `column` by the numbers `outputs`, from a table. An unseen category gives zeros.

    While it is being fitted, `training` holds the values of the training rows themselves, which a target encoding
    must make without their own labels. It is not saved.
    """

    table: DataFrame
    training: DataFrame | None = None

    def _transform(self, dataset: DataFrame) -> DataFrame:
        column, outputs = self.settings["column"], self.settings["outputs"]
        table = self.table.withColumnRenamed("category", f"{PREFIX}category")
        joined = dataset.join(F.broadcast(table), F.col(column) == F.col(f"{PREFIX}category"), "left")
        values = {name: [F.col(name), F.lit(0.0)] for name in outputs}
        if self.training is not None and ROW in dataset.columns:
            own = self.training.withColumnsRenamed({name: f"{name}_own" for name in outputs})
            joined = joined.join(own, [name for name in own.columns if not name.endswith("_own")], "left")
            values = {name: [F.col(f"{name}_own"), *choices] for name, choices in values.items()}
        return joined.select(
            *map(_col, dataset.columns), *(F.coalesce(*each).alias(name) for name, each in values.items())
        )

    def write(self) -> DefaultParamsWriter:
        return _EncodingWriter(self)

    @classmethod
    def read(cls) -> DefaultParamsReader["Encoding"]:
        return _EncodingReader(cls)


class _EncodingWriter(DefaultParamsWriter):
    def saveImpl(self, path: str) -> None:  # noqa: N802
        super().saveImpl(path)
        assert isinstance(self.instance, Encoding)
        self.instance.table.write.parquet(f"{path}/data")


class _EncodingReader(DefaultParamsReader[Encoding]):
    def load(self, path: str) -> Encoding:
        stage = super().load(path)
        stage.table = self.sparkSession.read.parquet(f"{path}/data")
        return stage


class Outputs(Configured):
    """Gives `prediction` in the target's own values, and drops the Pipeline's working columns.

    Classes add `probability`: of the positive class in a binary task, else of the predicted one, with all of them
    in `probabilities`. Clusters add `anomaly_score`, the distance from the row to its centre.
    """

    def _transform(self, dataset: DataFrame) -> DataFrame:
        settings, index = self.settings, F.col(PREDICTION).cast("int")
        made = {"prediction": F.col(PREDICTION).cast("double")}
        if classes := settings["classes"]:
            names, given = F.array(*map(F.lit, classes)), vector_to_array(F.col(PROBABILITY))
            made = {"prediction": F.get(names, index).cast(settings["target_type"]), "probability": F.get(given, 1)}
            if settings["task"] == "multiclass":
                made |= {"probability": F.get(given, index), "probabilities": F.map_from_arrays(names, given)}
        elif settings["task"] == "clustering":
            centres = F.from_json(F.lit(json.dumps(settings["centres"])), "array<array<double>>")
            gaps = F.zip_with(vector_to_array(F.col(FEATURES)), F.get(centres, index), lambda a, b: (a - b) * (a - b))
            made = {"prediction": index, "anomaly_score": F.sqrt(F.aggregate(gaps, F.lit(0.0), lambda a, b: a + b))}
        kept = [name for name in dataset.columns if not name.startswith(PREFIX) and name.lower() not in made]
        return dataset.select(*map(_col, kept), *(value.alias(name) for name, value in made.items()))
