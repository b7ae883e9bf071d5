import os

import pytest


def need(found, what):
    """A newcomer may lack a program that only some tests use. CI installs them all, so there it is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found
