"""The rotating log. It holds what happened and where in the code, and never a prompt, an answer or a file's name.

An exception's own words may quote any of those, so only its type and its frames are kept.
"""

import contextlib
import logging
import re
import traceback
from logging.handlers import RotatingFileHandler

from fovea.core.base.paths import log_folder, make_folders_private

MAX_BYTES = 1_000_000
OLDER_FILES = 2
_FRAME = re.compile(r'^ *File "[^"\n]+\.py", line \d+,? in [\w<>]+$', re.MULTILINE)
_logger = logging.getLogger("fovea")
_logger.setLevel(logging.INFO)
_logger.propagate = False


class _File(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk must not bury the terminal in tracebacks."""


def start() -> None:
    for handler in _logger.handlers[:]:
        _logger.removeHandler(handler)
        handler.close()
    with contextlib.suppress(OSError):
        make_folders_private()
        file = _File(log_folder() / "fovea.log", "a", MAX_BYTES, OLDER_FILES, "utf-8", delay=True)
        file.setFormatter(logging.Formatter("%(asctime)s [%(process)d] %(message)s"))
        _logger.addHandler(file)


def note(event: str, traceback_text: str = "") -> None:
    _logger.info("%s", "\n".join([event, *_FRAME.findall(traceback_text)]))


def unexpected(error: BaseException) -> str:
    """Log an error that no one expected. Return its whole traceback, for the user to copy."""
    details = "".join(traceback.format_exception(error))
    note(f"Unexpected {type(error).__name__}", details)
    return details
