"""The build that is under test."""

import re
from pathlib import Path

from .processes import COVEY

SOURCE = Path(__file__).resolve().parents[3]
BUILD = Path(COVEY).resolve().parents[1]


def sanitized():
    return bool(re.search(r"^COVEY_SANITIZE:\w+=.", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE))
