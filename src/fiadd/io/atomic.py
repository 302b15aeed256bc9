"""Atomic, durable writes: a killed process or a power failure leaves no partial output."""

__lazy_modules__ = ["filelock"]

import errno
import hashlib
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from fiadd.errors import FiaddError

_NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LOCK_FILE = "lock"
_CONTENT_DIRECTORY = "content"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same name as `path`, and rename it to `path` on success.

    The caller creates a file there or, if `path` does not exist yet, a directory.
    """
    with name_path_in_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with create_staging_directory(path.parent) as staging_directory:
            yield staging_directory / path.name
            replace_durably(staging_directory / path.name, path)


def write_text(path: Path, text: str) -> None:
    """Atomically replace `path` with `text`, encoded as UTF-8."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def replace_durably(source: Path, target: Path) -> None:
    """Flush the file or directory tree `source` to disk, rename it, and flush the rename."""
    for path in [*(source.rglob("*") if source.is_dir() else []), source]:
        _sync_path(path)
    source.replace(target)
    _sync_path(target.parent)


@contextmanager
def create_staging_directory(parent: Path) -> Iterator[Path]:
    """Yield a hidden temporary directory in `parent`, and remove those of dead processes.

    The owner holds a file lock, which the kernel releases when it dies. A shared file system may
    not propagate locks, so the name identifies the host, and only that host removes the directory.
    """
    prefix = f".partial-{hashlib.sha256(platform.node().encode()).hexdigest()[:12]}-"
    for directory in parent.glob(f"{prefix}*"):
        _remove_if_abandoned(directory)
    with ExitStack() as stack:
        try:
            temporary = tempfile.TemporaryDirectory("", prefix, parent, ignore_cleanup_errors=True)
        except OSError as error:  # The temporary name would mean nothing to the user.
            raise OSError(error.errno, error.strerror, str(parent.absolute())) from None
        directory = Path(stack.enter_context(temporary))
        with suppress(OSError, NotImplementedError):  # The file system has no locks.
            stack.enter_context(FileLock(directory / _LOCK_FILE, timeout=0, thread_local=False))
        (directory / _CONTENT_DIRECTORY).mkdir()
        yield directory / _CONTENT_DIRECTORY


@contextmanager
def name_path_in_errors(path: Path) -> Iterator[None]:
    """Report a full disk or quota as an `OSError` for `path`, whichever library wrote the file."""
    try:
        yield
    except Exception as error:
        # safetensors and torch raise their own exception types, without an errno.
        message = f"{error} {error.__context__}"
        code = next((code for code in _NO_SPACE_ERRNOS if os.strerror(code) in message), None)
        if code is None or isinstance(error, ValueError) or _names_other_output(error, path):
            raise
        raise OSError(code, os.strerror(code), str(path)) from error


def _names_other_output(error: Exception, path: Path) -> bool:
    """Return True if `error` comes from a nested write outside the directory of `path`."""
    filename = getattr(error, "filename", None)
    return bool(filename) and not Path(str(filename)).is_relative_to(path.parent)


def _remove_if_abandoned(directory: Path) -> None:
    with suppress(OSError, NotImplementedError):  # `filelock.Timeout` is an OSError.
        # The owner creates the content directory only after it has acquired the lock.
        if (directory / _CONTENT_DIRECTORY).is_dir() and not directory.is_symlink():
            with FileLock(directory / _LOCK_FILE, timeout=0):
                pass
            shutil.rmtree(directory)


def _sync_path(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Windows and some network file systems cannot flush a directory or a read-only handle.
        if error.errno not in (errno.EACCES, errno.EBADF, errno.EINVAL, errno.ENOTSUP):
            raise


def check_writable_directory(directory: Path) -> None:
    """Raise unless `directory`, or its nearest existing ancestor, is a writable directory."""
    existing = next(path for path in [directory, *directory.absolute().parents] if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise FiaddError(f"Cannot write {directory}: {existing} is a file, or is read-only.")
