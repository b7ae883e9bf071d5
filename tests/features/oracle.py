"""The rules of time by brute force, one label and one row at a time. Times are whole microseconds."""

import math
import statistics
from fractions import Fraction


def existing(rows, t, *, strict, delay=0):
    """The rows known at t, and of each revised row only its newest version."""
    known = [
        row
        for row in rows
        if row["known"] is not None and (row["known"] + delay < t if strict else row["known"] + delay <= t)
    ]
    newest = {}
    for row in sorted(known, key=lambda row: (row["known"], row["order"])):
        newest[row.get("revises") or id(row)] = row
    return list(newest.values())


def matching(rows, label, keys):
    return [row for row in rows if all(label[key] is not None and row[key] == label[key] for key in keys)]


def newest(rows):
    return max(rows, key=lambda row: (row["time"], row["known"], row["order"]), default=None)


def lookup(rows, label, keys, *, max_age=None, inclusive=True, delay=0, offset=0, where=lambda row: True):
    t = label["t"]
    rows = matching(existing(rows, t, strict=not inclusive, delay=delay), label, keys)
    found = newest(
        [row for row in rows if where(row) and (row["time"] + offset <= t if inclusive else row["time"] + offset < t)]
    )
    return None if found is None or (max_age is not None and t > found["time"] + offset + max_age) else found


def window(rows, label, keys, length, *, delay=0, offset=0, where=lambda row: True):
    t = label["t"]
    rows = matching(existing(rows, t, strict=True, delay=delay), label, keys)
    return [
        row
        for row in rows
        if where(row) and row["time"] + offset < t and (length is None or t <= row["time"] + offset + length)
    ]


def present(rows, column):
    return [row for row in rows if row[column] is not None and row[column] == row[column]]


def aggregate(rows, column, name, t):
    if column == "*":
        ages = [(t - row["time"]) / 1e6 for row in rows]
        return {"count": len(rows), "age": min(ages, default=None), "tenure": max(ages, default=None)}[name]
    rows = present(rows, column)
    values = [row[column] for row in rows]
    return {
        "count": lambda: len(values),
        "distinct": lambda: len(set(values)),
        "sum": lambda: float(sum(map(Fraction, values))),
        "mean": lambda: float(sum(map(Fraction, values)) / len(values)) if values else None,
        "min": lambda: min(values, default=None),
        "max": lambda: max(values, default=None),
        "std": lambda: statistics.stdev(values) if len(values) > 1 else None,
        "last": lambda: newest(rows)[column] if rows else None,
    }[name]()


def decayed(rows, column, name, t, half_life):
    rows = rows if column == "*" else present(rows, column)
    weights = [0.5 ** ((t - row["time"]) / half_life) for row in rows]
    if name == "count":
        return math.fsum(weights)
    total = math.fsum(weight * row[column] for weight, row in zip(weights, rows, strict=True))
    return total if name == "sum" else total / math.fsum(weights) if rows else None


def period(rows, label, *, delay=0):
    """Rule 4, for rows with `start`, `end` and, optionally, `known`."""
    rows, t = matching(rows, label, ["k"]), label["t"]
    standing = []
    for row in rows:
        begins = max(row["start"], row.get("known", row["start"])) + delay
        ends = math.inf if row["end"] is None else row["end"] + delay
        for other in rows:
            if other["start"] == row["end"] and "known" in other:
                ends = max(ends, other["known"] + delay)
        if begins <= t < ends:
            standing.append(row)
    return max(standing, key=lambda row: row["start"], default=None)
