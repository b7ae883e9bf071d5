"""The statistics gate: everything that a saved model learnt in preprocessing, recomputed from the training rows.

Each value is also computed over all rows, to say whether the check could have told the two apart. Where it could
not, the fingerprint of the rows that the fit was given still does.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from pyspark.ml import PipelineModel
from pyspark.ml import feature as ml
from pyspark.ml.stat import Summarizer
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from asofml.gates.encodings import category, encoding_statistics, own_label_checks
from asofml.gates.suite import EXAMPLES, gate
from asofml.runs.parallel import side_by_side
from asofml.runs.records import Check, Statistic
from asofml.runs.run import Stage
from asofml.sql.columns import ROW, SIDE, col, fingerprint
from asofml_model.stages import Encoding

# Sums of doubles in another order differ by about this share of the values' size.
_ROUNDING = 1e-9
_SAMPLED_ROWS = 10_000


@dataclass(frozen=True)
class Audit:
    model: PipelineModel
    table: DataFrame

    @property
    def inputs(self) -> dict[str, dict[str, Any]]:
        """{working column: its feature, type and treatment}."""
        first: Any = self.model.stages[0]
        return {each["column"]: each for each in first.settings["columns"]}

    def stages(self, kind: type) -> list[Any]:
        return [stage for stage in self.model.stages if isinstance(stage, kind)]


def check_statistics(
    stage: Stage, model: PipelineModel, table: DataFrame, encoded: dict[str, DataFrame]
) -> tuple[list[Statistic], str]:
    """`table` has all sides. `encoded` is {working column: the target encodings given to the training rows}."""
    audit = Audit(model, table)
    with gate(stage, "statistics") as findings:
        parts: list[Callable[[Audit], list[Statistic]]] = [_numbers, _vocabularies, _document_frequencies, _encodings]
        found = [each for part in side_by_side(lambda part: part(audit), parts) for each in part]
        first: Any = model.stages[0]
        rows, expected = table.where(col(SIDE) == "train").agg(F.count("*"), fingerprint(col(ROW))).collect()[0]
        given = first.settings["rows"]
        differing = 0 if given == expected else abs(int(given.split("-")[0]) - rows) or rows
        findings.checks.append(
            Check(name="the fit was given exactly the training rows", violations=differing if rows else None)
        )
        for kind in dict.fromkeys(each.kind for each in found):
            wrong = [each for each in found if each.kind == kind and not each.agrees]
            shown = [
                f"{w.feature}: the model has {w.in_model}, the training rows give {w.on_train}, all rows {w.on_all}"
                for w in wrong
            ]
            findings.checks.append(
                Check(
                    name=f"every {kind} comes from the training rows", violations=len(wrong), examples=shown[:EXAMPLES]
                )
            )
        findings.checks += own_label_checks(stage.run.task, model, audit.inputs, table, encoded)
    return found, expected


def _number(feature: str, kind: str) -> Column:
    if kind == "date":
        return F.datediff(col(feature), F.lit("1970-01-01").cast("date")).cast("double")
    value = F.unix_micros(col(feature)) / 86_400e6 if kind == "timestamp" else col(feature).cast("double")
    return F.when(value.between(-3e38, 3e38), value)


@dataclass(frozen=True)
class _Filled:
    feature: str
    value: Column
    strategy: str
    fill: float
    error: float


def _numbers(audit: Audit) -> list[Statistic]:
    filled = {}
    for imputer in audit.stages(ml.ImputerModel):
        fills = imputer.surrogateDF.collect()[0]
        for name, output in zip(imputer.getInputCols(), imputer.getOutputCols(), strict=True):
            each = audit.inputs[name]
            value = _number(each["feature"], each["type"])
            filled[output] = _Filled(
                each["feature"], value, imputer.getStrategy(), fills[name], imputer.getRelativeError()
            )
    if not filled:
        return []
    (scaler,) = audit.stages(ml.StandardScalerModel)
    (assembler,) = (each for each in audit.stages(ml.VectorAssembler) if each.getOutputCol() == scaler.getInputCol())
    numbers = [filled[name] for name in assembler.getInputCols()]
    summary, found = _summary(audit.table, numbers), []
    for at, (number, mean, std) in enumerate(zip(numbers, scaler.mean.toArray(), scaler.std.toArray(), strict=True)):
        train, everything = summary[at, True], summary[at, False]
        found.append(
            _statistic(
                number.feature,
                f"imputed {number.strategy}",
                f"{number.fill:.6g}",
                [_fill(number, rows) for rows in (train, everything)],
            )
        )
        judged = [
            (
                f"{rows['centre']:.6g} ± {rows['scale']:.6g}",
                _close(mean, rows["centre"], rows) and _close(std, rows["scale"], rows),
            )
            for rows in (train, everything)
        ]
        found.append(_statistic(number.feature, "scale", f"{mean:.6g} ± {std:.6g}", judged))
    return found


def _summary(table: DataFrame, numbers: list[_Filled]) -> dict[tuple[int, bool], dict[str, Any]]:
    """{(position, on training rows only): its aggregates}. Stacked, so that the query is small for any width."""
    stacked = table.select(
        (col(SIDE) == "train").alias("trains"),
        F.posexplode(F.array(*(each.value for each in numbers))).alias("at", "x"),
    )
    fill = F.get(F.array(*(F.lit(each.fill) for each in numbers)), F.col("at"))
    found: dict[tuple[int, bool], dict[str, Any]] = {}
    aggregates = []
    for side, counted in (("train", F.col("trains")), ("all", F.lit(True))):
        x, imputed = F.when(counted, F.col("x")), F.when(counted, F.coalesce("x", fill))
        parts = {
            "rows": F.count(x),
            "below": F.count_if(x < fill),
            "equal": F.count_if(x == fill),
            "mean": F.avg(x),
            "size": F.max(F.abs(imputed)),
            "centre": F.avg(imputed),
            "scale": F.coalesce(F.stddev_samp(imputed), F.lit(0.0)),
        }
        aggregates.append(F.struct(*(column.alias(name) for name, column in parts.items())).alias(side))
    for at, train, everything in stacked.groupBy("at").agg(*aggregates).collect():
        found[at, True], found[at, False] = train.asDict(), everything.asDict()
    for trains, rows in ((True, stacked.where("trains")), (False, stacked)):
        for at, values in _modes(rows, numbers).items():
            found[at, trains] |= values
    for at, medians in _medians(table, numbers).items():
        found[at, True]["median"], found[at, False]["median"] = medians
    return found


def _medians(table: DataFrame, numbers: list[_Filled]) -> dict[int, tuple[float, float]]:
    """Only for the record, and so from a sample. The check itself counts ranks on all rows."""
    step = max(1, table.count() // _SAMPLED_ROWS)
    values = F.posexplode(F.array(*(each.value for each in numbers))).alias("at", "x")
    stacked = table.where(F.pmod(ROW, F.lit(step)) == 0).select(SIDE, values)
    both = (F.percentile_approx(x, 0.5) for x in (F.when(col(SIDE) == "train", F.col("x")), F.col("x")))
    return {at: (train, everything) for at, train, everything in stacked.groupBy("at").agg(*both).collect()}


def _modes(stacked: DataFrame, numbers: list[_Filled]) -> dict[int, dict[str, Any]]:
    """The mode of the features that are filled with it."""
    wanted = [at for at, each in enumerate(numbers) if each.strategy == "mode"]
    if not wanted:
        return {}
    counts = stacked.where(F.col("at").isin(wanted) & F.col("x").isNotNull()).groupBy("at", "x").count()
    best = counts.groupBy("at").agg(F.max(F.struct("count", -F.col("x"))))
    return {at: {"most": count, "mode": -negated} for at, (count, negated) in best.collect()}


def _fill(number: _Filled, rows: dict[str, Any]) -> tuple[str, bool]:
    """What these rows give, and whether the model's value could have come from them."""
    if not rows["rows"]:
        return "nothing", False
    if number.strategy == "mean":
        return f"{rows['mean']:.6g}", _close(number.fill, rows["mean"], rows)
    if number.strategy == "mode":
        return f"{rows['mode']:.6g}", rows["equal"] == rows["most"]
    # The imputer promises one of the values, with a rank within its relative error of the middle.
    slack = math.ceil(number.error * rows["rows"]) if number.error * rows["rows"] >= 0.1 else 0
    middle = math.ceil(rows["rows"] / 2)
    low, high = rows["below"] + 1, rows["below"] + rows["equal"]
    about = "" if rows.get("median") is None else f"about {rows['median']:.6g}; "
    shown = f"{about}{rows['below'] / rows['rows']:.2%} lie below the model's"
    return shown, rows["equal"] > 0 and low - slack <= middle <= high + slack


def _close(value: float, expected: float, rows: dict[str, Any]) -> bool:
    return bool(abs(value - expected) <= _ROUNDING * rows["scale"] + 1e-11 * rows["size"])


def _statistic(feature: str, kind: str, in_model: str, judged: list[tuple[str, bool]]) -> Statistic:
    (on_train, agrees), (on_all, fits_all) = judged
    return Statistic(
        feature=feature,
        kind=kind,
        in_model=in_model,
        on_train=on_train,
        on_all=on_all,
        agrees=agrees,
        tells_apart=agrees != fits_all,
    )


def _vocabularies(audit: Audit) -> list[Statistic]:
    found = []
    for indexer in audit.stages(ml.StringIndexerModel):
        features = [audit.inputs[name] for name in indexer.getInputCols()]
        values = F.posexplode(F.array(*(category(each["feature"], each["type"]) for each in features))).alias(
            "at", "value"
        )
        seen = (
            audit.table.select(SIDE, values).groupBy("at", "value").agg(F.bool_or(col(SIDE) == "train").alias("trains"))
        )
        lists = seen.groupBy("at").agg(F.collect_list(F.when(F.col("trains"), F.col("value"))), F.count("*"))
        for at, trained, everywhere in lists.collect():
            kept = set(indexer.labelsArray[at])
            odd = sorted(kept ^ set(trained))
            note = f" (they differ on '{odd[0].removeprefix('=')}')" if odd else ""
            judged = [(f"{len(trained)} values{note}", not odd), (f"{everywhere} values", everywhere == len(kept))]
            found.append(_statistic(features[at]["feature"], "vocabulary", f"{len(kept)} values", judged))
    return found


def _document_frequencies(audit: Audit) -> list[Statistic]:
    """The tokenizer and the hashing learn nothing, so the model's own are used to find each row's terms."""
    found = []
    chains = zip(audit.stages(ml.RegexTokenizer), audit.stages(ml.HashingTF), audit.stages(ml.IDFModel), strict=True)
    for tokenizer, hasher, idf in chains:
        feature = audit.inputs[tokenizer.getInputCol()]["feature"]
        texts = audit.table.select(
            SIDE, F.coalesce(col(feature).cast("string"), F.lit("")).alias(tokenizer.getInputCol())
        )
        terms = F.col(hasher.getOutputCol())
        by_side = (
            hasher.transform(tokenizer.transform(texts))
            .groupBy(SIDE)
            .agg(F.count("*"), Summarizer.numNonZeros(terms))
            .collect()
        )
        judged = []
        for rows in ([each for each in by_side if each[0] == "train"], by_side):
            documents = sum(each[1] for each in rows)
            expected = np.log((documents + 1) / (sum(each[2].toArray() for each in rows) + 1))
            judged.append(
                (f"{documents:,} documents", bool(np.allclose(idf.idf.toArray(), expected, rtol=_ROUNDING, atol=1e-12)))
            )
        found.append(_statistic(feature, "IDF", f"{idf.numDocs:,} documents", judged))
    return found


def _encodings(audit: Audit) -> list[Statistic]:
    outputs: Any = audit.model.stages[-1]
    return [
        _statistic(
            each["feature"],
            f"{each['treatment']} encoding",
            *encoding_statistics(stage, each, outputs.settings, audit.table),
        )
        for stage in audit.stages(Encoding)
        for each in [audit.inputs[stage.settings["column"]]]
    ]
