"""The way into pyobjc. Its modules are imported at first use, so that a fault in them costs only one feature."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fovea.core.base import log
from fovea.core.base.errors import FoveaError

IS_MAC = sys.platform == "darwin"
BUNDLE_IDENTIFIER = "app.fovea.Fovea"


class MacCallFailed(FoveaError):
    code = "macos_call_failed"


@contextmanager
def framework(name: str, loss: str) -> Iterator[Any]:
    """Yield a framework's module. Any failure in the block becomes a `MacCallFailed`, whose text begins with `loss`."""
    try:
        with importlib.import_module("objc").autorelease_pool():  # Python's threads have none
            yield importlib.import_module(name)
    except Exception as error:
        log.unexpected(error)
        # The text goes into bug reports, and a path would name the user.
        detail = "" if "/" in str(error) else f": {error}"
        raise MacCallFailed(f"{loss} ({type(error).__name__}{detail}).") from error
