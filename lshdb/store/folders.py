"""The folder of an index: the names of its files, its lock and its access rights."""

import errno
import fcntl
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lshdb.errors import StorageError

OUR_NAMES = re.compile(r"data-(\d+)\.mdb(-lock|\.new)?")


def file_path(folder: str, generation: int) -> str:
    return os.path.join(folder, f"data-{generation}.mdb")


def generation_of(path: str) -> int:
    return int(os.path.basename(path).removeprefix("data-").partition(".")[0])


@contextmanager
def folder_lock(folder: str, exclusive: bool) -> Iterator[int]:
    """Keeps files from appearing and vanishing. It is held for moments only."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        yield descriptor
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child may share the descriptor.
        os.close(descriptor)


def sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def generations(folder: str) -> list[int]:
    return sorted(int(name[1]) for name in map(OUR_NAMES.fullmatch, os.listdir(folder)) if name and not name[2])


def remove_file(path: str) -> None:
    for name in (path, path + "-lock"):
        with suppress(FileNotFoundError):
            os.unlink(name)


def create_like(path: str, like: str | None) -> None:
    """Create an empty file with the owner and the access rights of another."""
    os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666 if like is None else 0o600))
    if like is not None:
        copy_rights(like, path, stat.S_IWUSR)


def reserve(path: str, mode: int, size: int) -> None:
    """Give a lock file its disk space. Touching a hole in its map on a full disk would kill the process."""
    try:
        with open(os.open(path, os.O_CREAT | os.O_RDWR, mode), "rb") as file:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, os.path.getsize(path) or size)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):  # Some file systems reserve nothing.
            raise StorageError(f"cannot prepare {path}: {error.strerror}") from error


def copy_rights(like: str, path: str, added: int) -> None:
    model = os.stat(like)
    mode = stat.S_IMODE(model.st_mode) | added
    try:
        os.chown(path, model.st_uid if os.geteuid() == 0 else -1, model.st_gid)
    except PermissionError:  # The rights of one group must not pass to another.
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    os.chmod(path, mode)


def withheld_rights(path: str) -> int:
    """The mode bits of the group and of others, where they cannot read this file of an index."""
    file, folder = os.stat(path).st_mode, os.stat(os.path.dirname(path)).st_mode
    classes = (stat.S_IRWXG, stat.S_IRGRP, stat.S_IXGRP), (stat.S_IRWXO, stat.S_IROTH, stat.S_IXOTH)
    return sum(bits for bits, read, enter in classes if not (file & read and folder & enter))


def check_outside(folder: str, path: str) -> None:
    if (os.path.realpath(path) + os.sep).startswith(os.path.realpath(folder) + os.sep):
        raise StorageError(f"{path} lies inside the index; name a place outside it")


def is_vacant(folder: str) -> bool:
    """Whether an index is yet to be made here. A run that was killed while it made one may have left files."""
    if not os.path.isdir(folder):
        return not os.path.lexists(folder)
    names = os.listdir(folder)
    return all(OUR_NAMES.fullmatch(name) or name == "lost+found" for name in names) and not generations(folder)


def holds_index(folder: str) -> bool:
    return os.path.isdir(folder) and bool(generations(folder))
