"""Real documents from Debian 12 packages, which are downloaded but not installed.

Pages keep their menus and footers, so they hold the templates and near-copies that a crawl holds.
"""

import base64
import gzip
import re
import subprocess
import tarfile
from collections.abc import Iterator
from pathlib import Path

from lshdb.errors import import_extra

CACHE = Path.home() / ".cache" / "lshdb-debs"
_HELP = "en-us en-gb de fr es it nl pt pt-br ca gl da sv cs pl fi et id tr ru ja zh-cn zh-tw"
PACKAGES = {
    "docs": "python3.11-doc postgresql-doc-15 python-django-doc linux-doc-6.1 linux-doc-6.12 rust-doc openjdk-17-doc "
    "libstdc++-11-doc libstdc++-12-doc cppreference-doc-en-html qtbase5-doc-html debian-handbook manpages "
    "manpages-dev dict-gcide dict-foldoc " + re.sub(r"\S+", r"libreoffice-help-\g<0>", _HELP),
    "zh": "manpages-zh libreoffice-help-zh-cn libreoffice-help-zh-tw",
    "ja": "manpages-ja libreoffice-help-ja",
    "ru": "manpages-ru libreoffice-help-ru",
    "other": "scala-doc ghc-doc python-pandas-doc erlang-doc racket-doc wx3.2-doc libfastutil-java-doc "
    "lilypond-doc-html dict-wn",
}
_ROFF_MARKUP = re.compile(
    r"""
      ^\.(?:de|ig)\b(?s:.*?)^\.\.$                # a macro's definition
    | ^[.']\s*(?:ds|el|ie|if|nr|rm|rr|so|tr)\b.*  # a request that prints nothing
    | \\".*                                       # a comment
    | ^[.'][ \t]*\w*                              # any other request's name
    | \\[*f]?(?:\[.*?\]|\(..) | \\[*f]. | \\s[+-]?\d | \\[%&,/:^c|] | \\(?=[ -])
    """,
    re.MULTILINE | re.VERBOSE,
)


def records(corpus: str) -> Iterator[tuple[str, str]]:
    for package in PACKAGES[corpus].split():
        for name, text in _texts(package):
            lines = [" ".join(words) for line in text.splitlines() if (words := line.split())]
            if sum(map(len, lines)) >= 20:
                yield f"{package}:{name}", "\n".join(lines)


def _texts(package: str) -> Iterator[tuple[str, str]]:
    plain_text = import_extra("resiliparse.extract.html2text", "html").extract_plain_text
    dictionary = {}
    for name, data in files(package):
        if name.endswith(".html"):
            is_redirect = len(data) < 2000 and b'http-equiv="refresh"' in data.lower()
            if not is_redirect:
                yield name, plain_text(data.decode(errors="replace"), list_bullets=False, alt_texts=False)
        elif name.startswith("man/"):
            yield name, _ROFF_MARKUP.sub("", gzip.decompress(data).decode(errors="replace"))
        else:
            dictionary[Path(name).suffix] = data
    if dictionary:
        yield from _entries(dictionary[".index"], gzip.decompress(dictionary[".dz"]))


def _entries(index: bytes, body: bytes) -> Iterator[tuple[str, str]]:
    """A dictd index gives each headword's offset and length in base 64; several headwords may share an entry."""
    spans = {
        tuple(int.from_bytes(base64.b64decode(number.rjust(8, b"A"))) for number in line.split(b"\t")[1:3])
        for line in index.splitlines()
    }
    for offset, length in sorted(spans):
        yield str(offset), body[offset : offset + length].decode(errors="replace")


def files(package: str) -> Iterator[tuple[str, bytes]]:
    CACHE.mkdir(parents=True, exist_ok=True)
    if not list(CACHE.glob(f"{package}_*.deb")):
        subprocess.run(["apt-get", "download", "-qq", package], cwd=CACHE, check=True)
    command = ["dpkg-deb", "--fsys-tarfile", str(max(CACHE.glob(f"{package}_*.deb")))]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as unpacker:
        # Reading on past the archive's end spares dpkg-deb a broken pipe.
        with tarfile.open(fileobj=unpacker.stdout, mode="r|", bufsize=1 << 16, ignore_zeros=True) as archive:
            for member in archive:
                name = member.name.removeprefix("./usr/share/")
                if member.isfile() and re.fullmatch(r".*\.html|man/.*\.gz|dictd/.*\.(index|dz)", name):
                    yield name, archive.extractfile(member).read()
        if unpacker.wait():
            raise subprocess.CalledProcessError(unpacker.returncode, command)
