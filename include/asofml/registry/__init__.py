"""Model versions in MLflow, and the rule that moves the champion."""
