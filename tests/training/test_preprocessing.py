from datetime import date

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import feature as ml
from pyspark.ml.linalg import SparseVector

from asofml.training import inspection
from asofml.training.preprocessing import Preprocessor
from asofml_model.stages import FEATURES
from tests.project import day
from tests.training.frames import table_of, task_for


def fitted(spark, rows, timed=False, classes=("0", "1"), **model):
    names = [name for name in rows if name not in ("target", "predict_at", "__outcome_time")]
    table = table_of(spark, rows)
    return Preprocessor(task_for(names, timed, **model), list(classes)).fit(table), table


def vectors(model, table):
    return [row[0] for row in model.transform(table).orderBy("__row").select(FEATURES).collect()]


def test_the_default_fills_the_median_and_marks_what_was_missing(spark):
    values = [20, 22, 24, 25, 26, 28, 30, 145, None, None]
    model, table = fitted(
        spark, pd.DataFrame({"a": values, "b": values, "c": [1, 7, 7, *[None] * 7]}), impute={"b": "mean", "c": "mode"}
    )
    fills = {
        stage.getStrategy(): stage.surrogateDF.first()[0]
        for stage in model.stages
        if isinstance(stage, ml.ImputerModel)
    }
    assert fills == {"median": 25, "mean": 40, "mode": 7}
    assert [vector[3] for vector in vectors(model, table)] == [0] * 8 + [1, 1]


def test_awkward_columns_cause_no_crash_and_skip_no_row(spark):
    rows = pd.DataFrame(
        {
            "endless": [1.0, np.inf, -np.inf, 1e308],
            "constant": 5,
            "empty": np.nan,
            "flag": [True, False, None, True],
            "day": [date(2024, 1, 1), None, date(2024, 1, 3), date(2024, 1, 9)],
            "word": ["null", None, "", "a"],
        }
    )
    model, table = fitted(spark, rows)
    found = np.array(vectors(model, table))
    assert len(found) == 4 and np.isfinite(found).all()
    # Null is a category apart from the word "null", and a value never seen gets the spare slot.
    assert len({tuple(row[-5:]) for row in found}) == 4
    assert [list(row)[-5:] for row in vectors(model, table.replace("a", "unseen"))][3] == [0, 0, 0, 0, 1]


def test_the_encoding_follows_the_values_and_stays_sparse(spark):
    count = 600
    rows = pd.DataFrame(
        {
            "few": [f"c{at % 5}" for at in range(count)],
            "many": [f"c{at % 300}" for at in range(count)],
            "text": [f"word{at} and some more words" for at in range(count)],
            "code": range(count),
            "target": [0, 1] * (count // 2),
        }
    )
    model, table = fitted(spark, rows, encode={"code": "hash"})
    assert [each.treatment for each in inspection.treated(model)] == ["onehot", "target", "tfidf", "hash"]
    assert all(isinstance(vector, SparseVector) and vector.numNonzeros() < 10 for vector in vectors(model, table))


def test_a_flat_target_encoding_says_nothing_about_a_row_s_own_label(spark):
    rows = pd.DataFrame({"c": ["once", *["a"] * 40, *["b"] * 40], "target": [1, *[1] * 40, *[0] * 40]})

    def encoded(rows):
        return [vector[0] for vector in vectors(*fitted(spark, rows, encode={"c": "target"}))]

    before, flipped = encoded(rows), encoded(rows.assign(target=[1, 0, *rows.target[2:]]))
    assert before[0] == 0
    assert before[1] == pytest.approx(flipped[1])
    assert before[1] > 0.2 > -0.2 > before[-1]


def test_a_timed_target_encoding_uses_only_outcomes_known_at_t(spark):
    times = [day(1), day(1), day(2, 11), day(2), day(5)]
    rows = pd.DataFrame({"c": list("abaaa"), "target": [1, 0, 1, 0, 0], "predict_at": times})
    rows["__outcome_time"] = rows.predict_at + pd.Timedelta(days=1)
    model, table = fitted(spark, rows, timed=True, encode={"c": "target"})
    assert [vector[0] for vector in vectors(model, table)] == pytest.approx(
        [0, 0, 0, (1 - 1 / 2) / 21, (2 - 3 / 2) / 23]
    )


@pytest.mark.slow
def test_half_a_million_categories(spark):
    table = spark.range(600_000).selectExpr(
        "id as __row", "id as __draw", "string(id % 500000) as c", "int(id % 2) as target"
    )
    model = Preprocessor(task_for(["c"]), ["0", "1"]).fit(table)
    assert model.stages[1].table.count() == 500_000
    assert model.transform(table.drop("__row")).select(FEATURES).count() == 600_000
