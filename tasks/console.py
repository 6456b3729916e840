"""Keeping Prefect off the terminal. Its log lines still reach the API, and so the UI."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from prefect.settings import get_current_settings

_PROPAGATING = ("prefect", "EventsWorker", "APILogWorker")


@contextmanager
def quiet_console() -> Iterator[None]:
    """Does nothing for a user who has chosen a `PREFECT_LOGGING_LEVEL`."""
    if "level" in get_current_settings().logging.model_fields_set:
        yield
        return
    loggers = {logger: logger.propagate for logger in map(logging.getLogger, _PROPAGATING)}
    internal, nowhere = logging.getLogger("prefect._internal"), logging.NullHandler()
    handlers, raises = internal.handlers, logging.raiseExceptions
    for logger in loggers:
        logger.propagate = False
        logger.addHandler(nowhere)
    internal.handlers = [nowhere]
    logging.raiseExceptions = False  # Or a failure to send log lines prints a traceback.
    try:
        yield
    finally:
        for logger, propagate in loggers.items():
            logger.propagate = propagate
            logger.removeHandler(nowhere)
        internal.handlers = handlers
        logging.raiseExceptions = raises
