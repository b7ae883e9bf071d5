"""The Spark ML Pipeline, and the search for its best parameters."""
