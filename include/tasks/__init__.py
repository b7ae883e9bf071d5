"""The example tasks. Each has a task.yaml, and a `write_data` that `asofml init` calls."""
