"""Structured logs on standard error: text for a terminal, and a line of JSON each for anything else."""

import logging
import math
import sys
import time
from typing import Any

import structlog

log = structlog.get_logger("streamd")

_QUIET_SECONDS = 5.0


def configure(level: str = "info", form: str = "auto") -> None:
    """Also takes in what libraries write to `logging`, from warnings up."""
    stamps: list[Any] = [structlog.processors.add_log_level, structlog.processors.TimeStamper("iso")]
    terminal = sys.stderr.isatty()
    as_text = form == "text" or (form == "auto" and terminal)
    renderer = structlog.dev.ConsoleRenderer(colors=terminal) if as_text else structlog.processors.JSONRenderer()
    ending: list[Any] = [structlog.processors.format_exc_info, renderer]
    structlog.configure(
        [*stamps, *ending],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    handler = logging.StreamHandler()
    processors = [structlog.stdlib.ProcessorFormatter.remove_processors_meta, *ending]
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=processors, foreign_pre_chain=stamps))
    logging.basicConfig(handlers=[handler], level=logging.ERROR if level == "error" else logging.WARNING)


class Throttle:
    """Warns of each kind of trouble at most once in five seconds, and says how many it kept quiet about."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, object], tuple[float, int]] = {}

    def warning(self, event: str, **fields: Any) -> None:
        kind, now = (event, fields.get("reason")), time.monotonic()
        when, skipped = self._last.get(kind, (-math.inf, 0))
        if now - when < _QUIET_SECONDS:
            self._last[kind] = when, skipped + 1
        else:
            self._last[kind] = now, 0
            log.warning(event, **fields, **({"not_logged": skipped} if skipped else {}))
