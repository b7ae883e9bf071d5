from datetime import UTC, date, datetime

import pytest

import asofml
from tests.project import day


@pytest.fixture
def prices(spark):
    rows = [("a", day(1), day(1), 1.0), ("a", day(2), day(4), 2.0), ("b", day(1), day(1), 9.0)]
    return spark.createDataFrame(rows, "item string, at timestamp, known timestamp, `unit.price` double")


@pytest.fixture
def orders(spark):
    rows = [(0, "a", day(3), [1]), (1, "a", day(5), [2]), (2, None, day(5), [])]
    return spark.createDataFrame(rows, "`order.id` int, product string, t timestamp, extras array<int>")


def test_asof_join_keeps_the_left_rows_as_they_are(orders, prices):
    joined = asofml.asof_join(
        orders, prices, keys={"product": "item"}, at="t", time="at", known_at="known", columns="unit.price"
    )
    assert joined.columns == [*orders.columns, "unit_price"]
    assert sorted((row[0], row.extras, row.unit_price) for row in joined.collect()) == [
        (0, [1], 1.0),
        (1, [2], 2.0),
        (2, [], None),
    ]


def test_window_aggregate_scans_and_shuffles_once(orders, prices):
    aggregate = {"unit.price": ["sum"], "*": ["count"]}
    found = asofml.window_aggregate(
        orders,
        prices,
        keys={"product": "item"},
        at="t",
        time="at",
        windows=["3d", "all"],
        aggregate=aggregate,
        prefix="p",
    )
    assert found._jdf.queryExecution().executedPlan().treeString().count("Exchange") == 1
    assert sorted((row[0], row.p_unit_price_sum_3d, row.p_count_all) for row in found.collect()) == [
        (0, 3.0, 2),
        (1, 2.0, 2),
        (2, 0.0, 0),
    ]


def test_the_session_s_own_time_zone_neither_matters_nor_changes(spark):
    left = spark.createDataFrame([(datetime(2024, 1, 2, hour, tzinfo=UTC),) for hour in (4, 5)], "t timestamp")
    right = spark.createDataFrame([(date(2024, 1, 1), 7)], "day date, v int")
    zone = spark.conf.get("spark.sql.session.timeZone")
    joined = asofml.asof_join(left, right, keys=[], at="t", time="day", columns="v", timezone="America/New_York")
    assert spark.conf.get("spark.sql.session.timeZone") == zone
    assert [row.v for row in joined.orderBy("t").collect()] == [None, 7]


def test_a_wrong_argument_is_an_input_error(orders, prices):
    with pytest.raises(asofml.InputError, match="Did you mean 'known'"):
        asofml.asof_join(orders, prices, keys=[], at="t", time="knwon", columns="item")


def test_build_features_needs_only_what_the_features_read(project, spark):
    project.table("sales", id=[1, 2], shop=[7, 7], at=[day(1), day(2)], amount=[2.0, 3.0], y=[0, 1])
    project.task(
        sources={"sales": {"path": "sales.parquet", "time": "at"}},
        labels={"source": "sales", "id": "id", "predict_at": "at", "horizon": "1d", "target": "y"},
        features={"shop": {"source": "sales", "keys": "shop", "windows": "all", "aggregate": {"amount": "sum"}}},
    )
    rows = spark.createDataFrame([("x", 7, day(9))], "note string, shop int, at timestamp")
    (row,) = asofml.build_features(asofml.load_task(project.file), rows).toArrow().to_pylist()
    assert row == {"note": "x", "shop": 7, "at": day(9), "predict_at": day(9), "shop_amount_sum_all": 5.0}
