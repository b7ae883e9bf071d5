"""Metrics, intervals, curves and drift, all from the predictions that users get."""
