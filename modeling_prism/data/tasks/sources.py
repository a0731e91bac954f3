"""Where a benchmark's files come from: a folder, the zip archives in it, or NLTK's server."""

import re
import zipfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from datasets import DownloadConfig, DownloadManager

from ...errors import InputError
from ...facets.readers.streams import check_expansion, is_hidden, is_zip, reporting_damage
from ..content import Content, read_content

NLTK_URL = "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages"


class Files:
    """Files by their paths in lower case, less any ending for compression."""

    def __init__(self, label: str, *, archives: Mapping[str, Path], plain: Mapping[str, Path] | None = None) -> None:
        self.label = label
        self._readers: dict[str, Callable[[], Content]] = {
            re.sub(r"\.(gz|bz2|xz)$", "", name.lower()): partial(read_content, path)
            for name, path in (plain or {}).items()
        }
        self._archives = dict(archives)

    @classmethod
    def under(cls, folder: Path) -> "Files":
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
        ending = re.compile(rf"(?:^|/)({pattern})$")
        found: dict[str, Content] = {}
        for name, read in self._readers.items():
            if (match := ending.search(name)) and match[1] not in found:
                found[match[1]] = read()
        for label, path in self._archives.items():
            if found:
                break
            with reporting_damage(label), zipfile.ZipFile(path) as archive:
                names = {m[1]: name for name in archive.namelist() if (m := ending.search(name.lower()))}
                entries = {key: archive.getinfo(name) for key, name in names.items() if not is_hidden(name)}
                check_expansion(label, sum(entry.file_size for entry in entries.values()), path.stat().st_size)
                found = {key: Content(f"{e.filename} in {label}", archive.read(e)) for key, e in entries.items()}
        return dict(sorted(found.items()))

    def first(self, *names: str) -> Content | None:
        """The file with the first of these names that there is."""
        return next((content for name in names for content in self.read(re.escape(name)).values()), None)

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
