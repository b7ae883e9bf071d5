"""Where a run's outputs live, how they are published, and the Spark session."""
