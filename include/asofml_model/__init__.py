"""The Pipeline stages that Spark lacks, and the MLflow loader.

A copy travels inside each registered model, which therefore loads where asofml is not installed. The names of these
classes and the content of their `spec` are a stored format: a later release must still read them.
"""
