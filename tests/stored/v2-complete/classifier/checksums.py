"""Checksums that show a saved file to be missing, damaged or another model's. Needs no torch.

Every save records them. A folder without them, as older releases saved, is not checked.
"""

import json
import zlib
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from .errors import InputError
from .tables import safetensors_header

CHECKSUMS_FILE = "prism_checksums.json"
_CHECKED = (
    *("model.safetensors", "model-?????-of-?????.safetensors", "tokenizer.json", "pieces.json"),
    *("facet.safetensors", "facet_vocabulary.json", "model.onnx"),
)
# Users may edit these, and git may change their line ends, so they need only be there.
_REQUIRED = ("config.json", "tokenizer_config.json", "model.safetensors.index.json", "facet.json", "predictor.json")

# A table may be 500 MB, of which a first answer reads a few rows. So a large tensor is sampled, at even steps.
_WHOLE_TENSOR_BYTES = 4 << 20  # more than any of the network's own weights
_SAMPLES, _SAMPLE_BYTES = 64, 4096


def record_checksums(staging: Path, target: Path, dropped: Collection[str]) -> None:
    """Write into `staging` the checksums of its files, and the recorded ones of those that will stay in `target`."""
    written = [entry.name for entry in staging.iterdir()]
    fresh: dict[str, str | None] = {name: _checksum(staging / name) for name in written if _matches(name, _CHECKED)}
    if not fresh:
        return
    fresh |= dict.fromkeys(name for name in written if name in _REQUIRED)
    earlier = _recorded(target) or {}
    kept = {name: value for name, value in earlier.items() if name not in dropped and (target / name).exists()}
    (staging / CHECKSUMS_FILE).write_text(json.dumps(kept | fresh, indent=2, sort_keys=True) + "\n", encoding="utf-8")


def check_saved(folder: str | Path, patterns: Iterable[str] = ("*",)) -> None:
    """Refuse a folder in which a file that matches one of the globs is no longer what was saved."""
    folder, patterns = Path(folder), list(patterns)
    recorded = _recorded(folder)
    if recorded is None:
        raise InputError(f"{folder / CHECKSUMS_FILE} is damaged. Download or save the folder again.")
    for name, checksum in recorded.items():
        if not _matches(name, patterns) or not _matches(name, (*_CHECKED, *_REQUIRED)):
            continue
        if not (folder / name).is_file():
            raise InputError(f"{folder} lacks {name}, which was saved with it. Download or save it again.")
        if checksum is not None and _checksum(folder / name) != checksum:
            raise InputError(
                f"{folder / name} is damaged, or belongs to another model: it is not the file that was saved. "
                f"Download or save it again. If you changed it on purpose, delete {CHECKSUMS_FILE}."
            )


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _recorded(folder: Path) -> dict[str, Any] | None:
    """None if the record is damaged."""
    try:
        return dict(json.loads((folder / CHECKSUMS_FILE).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, TypeError):
        return None


def _checksum(path: Path) -> str:
    """The file's size, and the CRC-32 of its bytes but for those between a large tensor's samples."""
    size, crc = path.stat().st_size, 0
    with path.open("rb", buffering=0) as file:
        for start, length in _parts(path) if path.suffix == ".safetensors" else _whole(0, size):
            file.seek(start)
            crc = zlib.crc32(file.read(length), crc)
    return f"{size}-{crc:08x}"


def _whole(start: int, end: int) -> list[tuple[int, int]]:
    return [(place, min(_WHOLE_TENSOR_BYTES, end - place)) for place in range(start, end, _WHOLE_TENSOR_BYTES)]


def _parts(path: Path) -> list[tuple[int, int]]:
    """The start and the length of each part of a safetensors file that counts. None does, if its header is damaged."""
    try:
        data_start, entries = safetensors_header(path)
        parts = _whole(0, data_start)
        for entry in entries.values():
            start, end = entry["data_offsets"]
            if end - start <= _WHOLE_TENSOR_BYTES:
                parts.append((data_start + start, end - start))
            else:
                last = end - start - _SAMPLE_BYTES  # the last sample ends where the tensor does
                parts += [(data_start + start + last * n // (_SAMPLES - 1), _SAMPLE_BYTES) for n in range(_SAMPLES)]
    except (ValueError, LookupError, TypeError, AttributeError):
        return []
    return parts
