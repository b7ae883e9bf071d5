"""Small cases with answers worked out by hand."""

from datetime import UTC, date, datetime, timedelta

import pytest

from asofml import InputError
from tests.project import column, day

LABELS = {"source": "labels", "predict_at": "t", "horizon": "0s", "target": "y"}
LOOKUP = {"source": "events", "keys": "k", "columns": "v"}


def setup(project, times, events, source=None, features=None, **more):
    count = len(next(iter(events.values())))
    project.table("labels", id=list(range(len(times))), k=[1] * len(times), t=times, y=[0] * len(times))
    project.table("events", **{"k": [1] * count} | events)
    project.task(
        sources={
            "labels": {"path": "labels.parquet"},
            "events": {"path": "events.parquet", **(source or {"time": "at"})},
        },
        labels=LABELS | {"id": "id"},
        features=features or {"g": LOOKUP},
        **more,
    )


def window(length, **aggregate):
    return {"source": "events", "keys": "k", "windows": [length], "aggregate": aggregate}


def test_equal_labels_stay_separate_rows(project):
    project.table("labels", k=[1] * 4, t=[day(2)] * 4, y=[0, 1, 1, 1])
    project.table("events", k=[1, 1], at=[day(1), day(3)], v=[5, 6])
    project.table("fixed", k=[1, 1], w=[7, 7])
    project.task(
        sources={
            "labels": {"path": "labels.parquet"},
            "events": {"path": "events.parquet", "time": "at"},
            "fixed": {"path": "fixed.parquet", "static": True},
        },
        labels=LABELS,
        features={"a": LOOKUP, "b": {"source": "fixed", "keys": "k", "columns": "w"}, "c": LOOKUP | {"keys": []}},
    )
    rows = project.features()
    assert set(rows[0]) == {"k", "predict_at", "target", "a_v", "b_w", "c_v"}
    assert sorted((row["target"], row["a_v"], row["b_w"]) for row in rows) == [(0, 5, 7), *[(1, 5, 7)] * 3]


def test_a_correction_counts_from_when_it_is_known_and_only_once(project):
    events = {"row": [1, 1], "at": [day(1)] * 2, "known": [day(1), day(5)], "v": [5, 9]}
    source = {"time": "at", "known_at": "known", "revision_key": "row"}
    setup(project, [day(3), day(6)], events, source, {"g": LOOKUP, "w": window("30d", v="sum")})
    rows = project.computed()
    assert column(rows, "g_v") == column(rows, "w_v_sum_30d") == [5, 9]


def test_a_lookup_takes_the_greatest_time_and_then_known_at(project):
    at, known = [day(2)] * 4 + [day(1)], [day(2, 13), day(2, 16), day(2, 14), day(2, 15), day(4)]
    setup(project, [day(5)], {"at": at, "known": known, "v": [7, 4, 9, 1, 3]}, {"time": "at", "known_at": "known"})
    assert column(project.computed(), "g_v") == [4]


def test_a_lookup_takes_one_whole_row_until_max_age(project):
    events = {"at": [day(1, 8), day(1, 9)], "v": [5, None], "z": [1, 2]}
    times = [day(1, 7), day(1, 8) + timedelta(minutes=30), day(1, 9), day(3, 9), day(3, 9) + timedelta(microseconds=1)]
    setup(project, times, events, features={"g": LOOKUP | {"columns": ["v", "z"], "max_age": "2d"}})
    rows = project.computed()
    assert column(rows, "g_v") == [None, 5, None, None, None]
    assert column(rows, "g_z") == [None, 1, 2, 2, None]


def test_sums_and_deviations_stay_exact(project):
    values = [1e17, 0.25, 0.5, 1e9 + 1, 1e9 + 2, 1e9 + 3]
    events = {"at": [day(1), day(3), day(4), day(10), day(10), day(11)], "v": values}
    setup(project, [day(2), day(5), day(12)], events, features={"w": window("3d", v=["sum", "std"])})
    rows = project.computed()
    assert column(rows, "w_v_sum_3d") == [1e17, 0.75, 3e9 + 6]
    assert column(rows, "w_v_std_3d")[2] == 1.0


def test_a_dated_row_is_known_at_the_end_of_its_calendar_day(project):
    midnight = datetime(2024, 11, 4, 5, tzinfo=UTC)  # in New York, after a day of 25 hours
    times = [midnight - timedelta(hours=1), midnight, midnight + timedelta(microseconds=1)]
    events = {"at": [date(2024, 11, 3)] * 2, "v": [1, 1]}
    setup(project, times, events, features={"w": window("1d", v="sum")}, timezone="America/New_York")
    assert column(project.features(), "w_v_sum_1d") == [0, 2, 0]


@pytest.mark.parametrize(("types", "expected"), [({}, [None, 5]), ({"at": "timestamp"}, [5, 5])])
def test_a_column_of_midnights_holds_dates_unless_types_says_otherwise(project, types, expected):
    setup(project, [day(1), day(2, 0)], {"at": [day(1, 0)], "v": [5]}, {"time": "at", "types": types})
    assert column(project.computed(), "g_v") == expected


def test_a_time_that_occurs_twice_is_known_at_the_later(project):
    times = [datetime(2024, 11, 3, hour, 45, tzinfo=UTC) for hour in (5, 6)]  # both 01:45 in New York
    setup(project, times, {"at": [datetime(2024, 11, 3, 1, 30)], "v": [5]}, timezone="America/New_York")
    assert column(project.computed(), "g_v") == [None, 5]


def test_keys_may_be_renamed_chained_or_joined(project):
    project.table("labels", id=[0, 1], user=["u", "nobody"], t=[day(5)] * 2, y=[0, 0])
    project.table("users", name=["u"], shop=[7])
    project.table("orders", order=[1, 2], shop=[7, 7], at=[day(1), day(9)])
    project.table("lines", order=[1, 1, 2], price=[2.0, 3.0, 100.0])
    project.task("""
        name: t
        sources:
          labels: {path: labels.parquet}
          users: {path: users.parquet, static: true}
          orders: {path: orders.parquet, static: true}
          lines:
            path: lines.parquet
            join: [{source: orders, keys: [order], columns: {shop: shop, sold: at}}]
            time: sold
        labels: {source: labels, id: id, predict_at: t, horizon: 0s, target: y}
        features:
          user: {source: users, keys: {user: name}, columns: [shop]}
          shop: {source: lines, keys: {user_shop: shop}, windows: [all], aggregate: {price: [sum]}}
          own: {derive: {double: shop_price_sum_all * 2, weekday: dayofweek(predict_at)}}
    """)
    rows = project.features()
    assert (column(rows, "own_double"), column(rows, "own_weekday")) == ([10, 0], [6, 6])


@pytest.mark.parametrize("source", ["loans", "history"])
def test_an_outcome_is_a_feature_only_once_its_horizon_has_passed(project, source):
    issued = [day(1) + timedelta(days=days) for days in (0, 10, 90, 99, 100)]
    project.table("loans", id=list(range(5)), branch=[1] * 5, issued=issued, defaulted=[1, 0, 0, 0, 0])
    project.task(
        sources={
            "loans": {"path": "loans.parquet", "time": "issued"},
            "history": {"path": "./loans.parquet", "derive": {"bad": "defaulted * 1", "at": "issued"}, "time": "at"},
        },
        labels={"source": "loans", "id": "id", "predict_at": "issued", "horizon": "90d", "target": "defaulted"},
        features={
            "b": {
                "source": source,
                "keys": "branch",
                "windows": "all",
                "aggregate": {"defaulted" if source == "loans" else "bad": "mean"},
            },
            "n": {"source": source, "keys": "branch", "windows": "all", "aggregate": {"*": "count"}},
        },
    )
    rows = project.features() if source == "loans" else project.computed()
    assert column(rows, "b_defaulted_mean_all" if source == "loans" else "b_bad_mean_all") == [None, None, 1, 1, 0.5]
    assert column(rows, "n_count_all") == [0, 1, 2, 3, 4]


def test_a_label_never_sees_its_own_outcome_even_with_no_horizon(project):
    project.table("rows", id=[0, 1], t=[day(1), day(2)], y=[3, 4])
    project.task(
        sources={"rows": {"path": "rows.parquet", "time": "t"}},
        labels=LABELS | {"source": "rows", "id": "id"},
        features={"g": {"source": "rows", "keys": [], "columns": "y"}},
    )
    assert column(project.computed(), "g_y") == [None, 3]


def test_ties_stop_the_run_unless_order_by_settles_them(project):
    events = {"at": [day(1)] * 3, "v": [5, 6, 6], "n": [2, 1, 0]}
    setup(project, [day(2)], events)
    message = project.refusal()
    assert all(part in message for part in ("features.g", "k=1", "v=5", "v=6", "order_by"))
    setup(project, [day(2)], events, {"time": "at", "order_by": "n"})
    assert column(project.computed(), "g_v") == [5]


@pytest.mark.parametrize(
    ("events", "source", "said"),
    [
        ({"v": [1, 2]}, {"static": True}, "key is repeated"),
        (
            {"v": [1, 2], "a": [day(1), day(2)], "b": [day(2) + timedelta(seconds=5), None]},
            {"valid_from": "a", "valid_to": "b"},
            r"periods overlap: \(k=1",
        ),
        (
            {"v": [1, 2], "row": [1, 1], "at": [day(1)] * 2},
            {"time": "at", "known_at": "at", "revision_key": "row"},
            "two versions of a row",
        ),
        ({"v": [1], "k": ["1"], "at": [day(1)]}, None, "'k' holds bigint values and 'k' holds string"),
    ],
)
def test_rows_that_leave_the_answer_open_are_refused(project, events, source, said):
    setup(project, [day(3)], events, source)
    with pytest.raises(InputError, match=said):
        project.computed()


def test_at_a_shared_boundary_the_later_period_stands_alone(project):
    events = {"v": [1, 2], "a": [day(1), day(2)], "b": [day(2), day(3)]}
    setup(project, [day(2, 11), day(2), day(3)], events, {"valid_from": "a", "valid_to": "b"})
    assert column(project.computed(), "g_v") == [1, 2, None]


def test_a_run_sees_only_what_was_known_at_its_cutoff(project):
    setup(project, [day(2), day(4)], {"at": [day(1), day(3), day(3)], "v": [1, 2, 3]})
    # The tie on the third day would stop a later run.
    assert column(project.computed("2024-01-03"), "g_v") == [1]
