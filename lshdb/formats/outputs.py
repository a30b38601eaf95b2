"""Where output goes, and how it appears: checked first, then whole or not at all."""

import fcntl
import io
import os
import posixpath
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import xxhash

from lshdb.errors import InputError, StorageError
from lshdb.formats import places
from lshdb.formats.inputs import expand, is_one_file
from lshdb.formats.model import PIECE_BYTES, FileRun, Shard
from lshdb.formats.registry import FORMATS, UNWRITTEN_SUFFIXES, by_name


def destinations(inputs: Sequence[str], shards: Sequence[Shard], out: str, force: bool = False) -> list[str]:
    """The URL to write for each shard, once all are known to be safe."""
    out = os.fspath(out)
    url = places.absolute(out)
    entry = places.look_up(url)
    if entry and entry.kind == "stream":
        _check_stream(shards, url)
        return [url] * len(shards)
    is_folder = out.endswith("/") or (entry is not None and entry.kind == "folder")
    if isinstance(shards[0], FileRun) and is_one_file(inputs):
        urls = [places.join(url, posixpath.basename(shards[0].name)) if is_folder else url]
    elif is_one_file(inputs) and not is_folder:
        _check_suffix(shards[0], url)
        urls = [url]
    elif entry and entry.kind == "file":
        raise InputError(f"{out} is a file, but these inputs give a folder of outputs; name a folder")
    else:
        urls = [places.join(url, shard.relative) for shard in shards]
    files = [file for shard, url in zip(shards, urls, strict=True) for file in files_written(shard, url)]
    _check_files(files, shards, force)
    _check_outside(inputs, [url, *files])
    return urls


def files_written(shard: Shard, url: str) -> list[str]:
    """The files that writing a shard to its destination may make."""
    return [places.join(url, file.relative) for file in shard.files] if isinstance(shard, FileRun) else [url]


def check_folder(path: str, inputs: Sequence[str]) -> None:
    """Refuse a local folder to fill that cannot be written, or lies in one of the folders of `inputs`."""
    _check_writable(path if os.path.exists(path) else places.nearest_folder(path))
    _check_outside(inputs, [path])


def check_destination(url: str, shards: Sequence[Shard], force: bool = False, inputs: Sequence[str] = ()) -> None:
    """Refuse a file to write that is an input, lies in one of the folders of `inputs`, or exists without `force`."""
    url = places.absolute(os.fspath(url))
    _check_files([url], shards, force)
    _check_outside(inputs, [url])


def compression_for(shard: Shard, destination: str) -> str | None:
    """A mirrored file is compressed like its input; any other, as its name says."""
    mirrored = posixpath.basename(destination) == posixpath.basename(shard.relative)
    return shard.compression if mirrored else by_name(destination)[1]


def _check_stream(shards: Sequence[Shard], url: str) -> None:
    _check_files([url], shards, force=True)
    formats = sorted({shard.format for shard in shards})
    is_one = len(shards) == 1 and not (isinstance(shards[0], FileRun) and shards[0].members[0].relative)
    if not (url == os.devnull or is_one or (len(formats) == 1 and FORMATS[formats[0]].joinable)):
        raise InputError(f"these inputs ({', '.join(formats)}) cannot be written to one stream; name a folder")


def _check_suffix(shard: Shard, url: str) -> None:
    format, compression = by_name(url)
    kind = FORMATS[shard.format]
    own_format = by_name(shard.name)[0]  # With --format, the input's own suffix may be that of another format.
    if (
        format not in (None, shard.format, own_format)
        or url.lower().endswith(UNWRITTEN_SUFFIXES)
        or (compression and kind.seeks and compression != by_name(shard.name)[1])
    ):
        endings = "".join(kind.suffixes[:1]) + ("" if kind.seeks else ", with .gz or .zst to compress it")
        raise InputError(f"{url} names another format, but the output is {shard.format} like the input; use {endings}")


def _identity(url: str, descriptor: int) -> object:
    """Equal for all names of one regular file, hard links and redirections too. None for anything else."""
    if places.is_remote(url):
        return url
    with suppress(OSError):
        status = os.stat(descriptor if url == places.STANDARD else url)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _check_files(urls: Sequence[str], shards: Sequence[Shard], force: bool) -> None:
    sources = {_identity(file.url, 0): file.name for shard in shards for file in shard.files}
    sources.pop(None, None)
    seen = set()
    for url in urls:
        if source := sources.get(_identity(url, 1)):
            raise InputError(f"the output would overwrite the input {source}; name another output")
        if url in seen:
            raise InputError(f"two inputs would both be written to {url}; rename one")
        seen.add(url)
        entry = places.look_up(url)
        if entry and entry.kind == "folder":
            raise InputError(f"{url} is a folder; name a file")
        if entry and entry.kind == "file" and not force:
            raise InputError(f"{url} exists; give --force to replace it")
    for folder in {places.nearest_folder(url) for url in urls if url.startswith("/") and not places.look_up(url)}:
        _check_writable(folder)


def _check_writable(folder: str) -> None:
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)):
        raise StorageError(f"cannot write in {folder}: it is not a writable folder")


def _check_outside(inputs: Sequence[str], urls: Sequence[str]) -> None:
    """A later run would read such an output as input."""
    folders = [name for name, _, entry, _ in expand(inputs) if entry.kind == "folder"]
    folders += [name.partition("**")[0] or "." for name in map(os.fspath, inputs) if "**" in name]
    roots = {places.resolved(places.absolute(name)).rstrip("/") + "/": name for name in folders}
    for url in urls if roots else ():
        real = places.resolved(url) + "/"
        for root, name in roots.items():
            if real.startswith(root):
                raise InputError(f"the output {url} lies inside the input folder {name}; name a place outside it")


@contextmanager
def atomic_file(url: str) -> Iterator[Any]:
    """A binary file that appears under its name, durably, only when the block ends without an error."""
    url = places.absolute(os.fspath(url))
    with places.reported("write", "standard output" if url == places.STANDARD else url, StorageError):
        if url == places.STANDARD:
            sys.stdout.flush()
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif places.is_remote(url):
            yield from _remote_file(url)
        elif (entry := places.look_up(url)) and entry.kind == "stream":
            with open(url, "ab") as file:
                yield file
        else:
            yield from _local_file(os.path.realpath(url))


def remove_file(url: str) -> None:
    """Remove an earlier run's output, if there is one."""
    entry = places.look_up(url)
    if entry and entry.kind == "file":
        with places.reported("remove", url, StorageError):
            if places.is_remote(url):
                system, path = places.file_system(url)
                system.rm_file(path)
            else:
                os.unlink(url)
                _sync_folder(os.path.dirname(url))


def _temporary(path: str) -> str:
    """Always the same for one destination, so a rerun takes over what a killed run left."""
    folder, name = posixpath.split(path)
    return posixpath.join(folder, f".lshdb-{xxhash.xxh3_64_hexdigest(os.fsencode(name))}.part")


class _EagerFile(io.FileIO):
    """Lets the disk start on what is written, so that the final fsync has little left to wait for."""

    started = 0

    def write(self, data: Any) -> int:
        count = super().write(data)
        if (waiting := self.tell() - self.started) >= PIECE_BYTES // 2 and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self.fileno(), self.started, waiting, os.POSIX_FADV_DONTNEED)
            self.started += waiting
        return count


def _local_file(path: str) -> Iterator[Any]:
    folder, temporary = os.path.dirname(path), _temporary(path)
    _make_folder(folder)
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    with io.BufferedWriter(_EagerFile(descriptor, "w")) as file:
        _claim(descriptor, temporary, path)
        try:
            file.truncate()
            with suppress(FileNotFoundError):  # A private file stays private when it is replaced.
                os.fchmod(descriptor, stat.S_IMODE(os.stat(path).st_mode) | stat.S_IWUSR)
            yield file
            file.flush()
            os.fsync(descriptor)
            os.replace(temporary, path)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise
    _sync_folder(folder)


def _claim(descriptor: int, temporary: str, path: str) -> None:
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(descriptor), os.stat(temporary)):
            return
    raise StorageError(f"{path} is already being written; wait for that run, or name another output")


def _make_folder(folder: str) -> None:
    if not os.path.isdir(folder):
        _make_folder(os.path.dirname(folder))
        os.makedirs(folder, exist_ok=True)
        _sync_folder(os.path.dirname(folder))


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _remote_file(url: str) -> Iterator[Any]:
    system, path = places.file_system(url)
    temporary = _temporary(path)
    system.makedirs(posixpath.dirname(path), exist_ok=True)
    try:
        with system.open(temporary, "wb") as file:
            yield file
        system.mv(temporary, path)
    except BaseException:
        with suppress(Exception):
            system.rm_file(temporary)
        raise
