"""Directories that are configured by environment variables."""

import os
from pathlib import Path

from platformdirs import user_cache_path

READY_DETECTOR_DIRECTORY = Path(__file__).parent / "models" / "detector"


def get_cache_directory() -> Path:
    """Return the embedding cache that runs and projects share: `FIADD_CACHE`, or the default."""
    return Path(os.environ.get("FIADD_CACHE") or user_cache_path("fiadd")).expanduser()


def get_hidden_state_directory() -> Path | None:
    """Return `FIADD_HIDDEN_STATES`, which enables the cache of the frozen layers' output."""
    return _get_optional_directory("FIADD_HIDDEN_STATES")


def get_mirror_directory() -> Path | None:
    """Return `FIADD_MIRROR`, a local copy of the data files that is tried before the network."""
    return _get_optional_directory("FIADD_MIRROR")


def _get_optional_directory(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser() if value else None


def resolve_model_directory(path: Path) -> Path:
    """Return the ready detector's directory for "detector", unless that names a directory."""
    is_ready_detector = path == Path("detector") and not path.is_dir()
    return READY_DETECTOR_DIRECTORY if is_ready_detector else path
