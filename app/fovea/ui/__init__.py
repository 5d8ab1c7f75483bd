"""The window: thin Qt views over core."""

import builtins

import shiboken6  # noqa: F401

# PySide hooks every import for the sake of `from __feature__ import …`, which Fovea does not use.
# The hook reads the whole source of each module that is imported after it, and keeps that in memory.
builtins.__import__ = builtins.__orig_import__  # type: ignore[attr-defined]
