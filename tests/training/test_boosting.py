import numpy as np
import pytest
from pyspark.ml.feature import VectorAssembler
from xgboost.spark import SparkXGBClassifier, SparkXGBRegressor

from asofml.training.boosting import boost

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("kind", "classes", "zeros"),
    [(SparkXGBClassifier, 2, 0.0), (SparkXGBClassifier, 3, 0.9), (SparkXGBRegressor, 9, 0.0)],
)
def test_one_task_gives_the_model_of_the_estimator_s_own_fit(spark, kind, classes, zeros):
    random, names = np.random.default_rng(0), [f"x{at}" for at in range(10)]
    # The first row decides between dense and sparse. The others take both forms.
    gaps = random.random((200, 10)) < np.append(zeros, random.random(199))[:, None]
    numbers = np.where(gaps, 0, random.normal(0, 1, (200, 10)))
    label = np.argsort(np.argsort(numbers.sum(axis=1))) * classes // 200
    table = spark.createDataFrame(np.c_[numbers, label, random.random(200) + 0.5], [*names, "label", "w"]).coalesce(1)
    rows = VectorAssembler(inputCols=names, outputCol="features").transform(table).select("features", "label", "w")
    rows = rows.localCheckpoint()
    estimator = kind(n_estimators=4, max_depth=3, subsample=0.8, random_state=3, weight_col="w")
    ours, stock = boost(estimator, rows, 0), estimator.fit(rows)
    assert estimator.getOrDefault("enable_sparse_data_optim") == bool(zeros)
    assert ours.transform(rows).collect() == stock.transform(rows).collect()
