"""Checksum-verified downloads of data files, from the local mirror or the network."""

__lazy_modules__ = ["email.utils", "pooch"]

import hashlib
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from pathlib import Path

import pooch

from fiadd.datasets.registry import get_source_dataset
from fiadd.errors import FiaddError
from fiadd.io.atomic import write_atomically
from fiadd.paths import get_mirror_directory

RETRY_COUNT = 3
MAX_RETRY_SECONDS = 600  # A longer Retry-After fails the download.
_TRANSIENT_CLIENT_ERRORS = {408, 429}


@dataclass(frozen=True)
class RemoteFile:
    """A data file. `file` is its path, `<dataset>/<name>`, relative to the mirror and data/raw."""

    file: str
    sha256: str
    url: str


@cache
def list_remote_files(dataset: str) -> tuple[RemoteFile, ...]:
    """Return the files that registry.txt lists for `dataset`."""
    lines = Path(__file__).with_name("registry.txt").read_text(encoding="utf-8").splitlines()
    prefix = f"{get_source_dataset(dataset)}/"
    return tuple(RemoteFile(*line.split()) for line in lines if line.startswith(prefix))


def compute_checksum(path: Path) -> str:
    """Return the hexadecimal SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def verify_checksum(path: Path, remote_file: RemoteFile) -> None:
    """Raise unless the file at `path` has the checksum of `remote_file`."""
    if (checksum := compute_checksum(path)) != remote_file.sha256:
        raise FiaddError(
            f"{path} has changed: its SHA-256 is {checksum}, expected {remote_file.sha256}. "
            f"Delete it, and the next run will download it from {remote_file.url}."
        )


def fetch_file(remote_file: RemoteFile, raw_directory: Path) -> Path:
    """Return the verified copy of `remote_file` in `raw_directory`, fetching it if missing."""
    path = raw_directory / remote_file.file
    mirror = get_mirror_directory()
    if path.exists():
        verify_checksum(path, remote_file)
    elif mirror and (mirror / remote_file.file).exists():
        verify_checksum(mirror / remote_file.file, remote_file)
        with write_atomically(path) as temporary_path:
            shutil.copyfile(mirror / remote_file.file, temporary_path)
    else:
        _download_file(remote_file, raw_directory)
    return path


def _download_file(remote_file: RemoteFile, raw_directory: Path) -> None:
    name = remote_file.file
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.create(
        raw_directory,
        base_url="",
        registry={name: remote_file.sha256},
        urls={name: remote_file.url},
    )
    # pooch's own retries ignore Retry-After and repeat permanent errors such as 404.
    for attempt in range(1, RETRY_COUNT + 2):
        try:
            downloader.fetch(name)
            return
        except (OSError, ValueError) as error:
            delay = _get_retry_delay(error, attempt)
            if delay is None or delay > MAX_RETRY_SECONDS or attempt > RETRY_COUNT:
                cause = "checksum mismatch" if type(error) is ValueError else str(error)
                if delay and delay > MAX_RETRY_SECONDS:
                    cause += f"; the server asks to retry after {delay:.0f} seconds"
                raise FiaddError(
                    f"{name} could not be downloaded from {remote_file.url} ({cause}). Check the "
                    f"network, or put the file at DIR/{name} and set FIADD_MIRROR=DIR."
                ) from error
            time.sleep(delay)


def _get_retry_delay(error: Exception, attempt: int) -> float | None:
    """Return the seconds to wait after `error`, or None if a retry cannot succeed."""
    response = getattr(error, "response", None)
    if response is None:
        return attempt
    if response.status_code < 500 and response.status_code not in _TRANSIENT_CLIENT_ERRORS:
        return None
    retry_after = response.headers.get("Retry-After", "").strip()  # Seconds, or an HTTP date.
    if retry_after.isdecimal():
        return int(retry_after)
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return attempt
