"""Where a benchmark's files come from: a folder, the zip archives in it, or NLTK's server."""

import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from datasets import DownloadConfig, DownloadManager

from ...core.errors import InputError
from ...files.streams import check_expansion, is_hidden, is_zip, reporting_damage
from ..content import Content, read_content

NLTK_URL = "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages"


class _FileMatch(NamedTuple):
    depth: int
    ending: str
    read: Callable[[], Content]


class CorpusFiles:
    """Files by their paths in lower case, less any ending for compression."""

    def __init__(self, label: str, *, archives: Mapping[str, Path], plain: Mapping[str, Path] | None = None) -> None:
        self.label = label
        self._readers: dict[str, Callable[[], Content]] = {
            re.sub(r"\.(gz|bz2|xz)$", "", name.lower()): partial(read_content, path)
            for name, path in (plain or {}).items()
        }
        self._archives = dict(archives)

    @classmethod
    def under(cls, folder: Path) -> "CorpusFiles":
        if is_zip(folder):
            return cls(str(folder), archives={str(folder): folder})
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Set --data-dir to the folder that holds the task's files.")
        found = sorted(folder.rglob("*"), key=lambda path: (len(path.parts), path))
        files = [path for path in found if not is_hidden(path.relative_to(folder).as_posix()) and path.is_file()]
        return cls(
            str(folder),
            archives={str(path): path for path in files if path.suffix.lower() == ".zip"},
            plain={path.absolute().as_posix(): path for path in files},
        )

    def read(self, pattern: str) -> dict[str, Content]:
        """The files whose paths end in a match of `pattern`, by that ending and in its order.

        Unpacked files come before archives, and of two files with the same ending the less deeply nested counts.
        """
        matches = next(filter(None, self._matches(pattern)), [])
        found: dict[str, Content] = {}
        for match in sorted(matches, key=lambda match: (match.ending, match.depth)):
            if match.ending not in found:
                found[match.ending] = match.read()
        return found

    def first(self, *names: str) -> Content | None:
        """The file with the first of these names that there is. Other data sets may have files of the same name."""
        for name in names:
            found = self._matches(re.escape(name))
            matches = next(found) or list(chain.from_iterable(found))
            if not matches:
                continue
            least = min(match.depth for match in matches)
            chosen, *others = (match.read() for match in matches if match.depth == least)
            for other in others:
                if other.data != chosen.data:
                    raise InputError(
                        f"Both {chosen.source} and {other.source} could be the task's {name}. "
                        "Set --data-dir to the folder or archive that holds only this task."
                    )
            return chosen
        return None

    def _matches(self, pattern: str) -> Iterator[list[_FileMatch]]:
        """Those among the unpacked files, and then those in each archive."""
        ending = re.compile(rf"(?:^|/)({pattern})$")

        def endings(names: Iterable[str]) -> dict[str, str]:
            matches = {name: ending.search(name.lower()) for name in names}
            return {name: match[1] for name, match in matches.items() if match}

        yield [_FileMatch(name.count("/"), key, self._readers[name]) for name, key in endings(self._readers).items()]
        for label, path in self._archives.items():
            with reporting_damage(label), zipfile.ZipFile(path) as archive:
                names = endings(name for name in archive.namelist() if not is_hidden(name))
                check_expansion(label, sum(archive.getinfo(name).file_size for name in names), path.stat().st_size)
                found = [
                    _FileMatch(name.count("/"), key, partial(Content, f"{name} in {label}", archive.read(name)))
                    for name, key in names.items()
                ]
            yield found

    def missing(self, wanted: str) -> InputError:
        return InputError(
            f"{self.label} doesn't hold {wanted}. Set --data-dir to a folder that does, or leave it out to download."
        )


def download_nltk(package: str) -> Path:
    """One of NLTK's zip archives, kept among the downloads of `datasets`."""
    url = f"{NLTK_URL}/{package}.zip"
    remedy = "Check your connection, or download it yourself and set --data-dir to its folder."
    try:
        path = Path(DownloadManager(download_config=DownloadConfig(use_etag=False, token=False)).download(url))
    except Exception as error:  # `datasets` passes on the errors of its HTTP client
        raise InputError(f"Can't download {url} ({type(error).__name__}: {error}). {remedy}") from error
    if not zipfile.is_zipfile(path):
        path.unlink()  # or a proxy's error page would stay in the cache for good
        raise InputError(f"What came from {url} is not a whole zip archive. {remedy}")
    return path
