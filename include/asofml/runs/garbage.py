"""Keeps Python's garbage collector from scanning the imported libraries again and again."""

import gc
import sys


def spare_imports() -> None:
    """For asofml's own processes only. What survives a full collection after new imports is exempt from later ones."""
    modules = len(sys.modules)

    def after_collection(phase: str, info: dict[str, int]) -> None:
        nonlocal modules
        if phase == "stop" and info["generation"] == 2 and modules < len(sys.modules):
            modules = len(sys.modules)
            gc.freeze()

    gc.set_threshold(50_000)
    gc.callbacks.append(after_collection)
