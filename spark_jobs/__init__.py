"""The stages, one spark-submit script each. `asofml run` imports the same modules."""
