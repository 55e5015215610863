"""Named recordings on disk: a JSON file, and beside it an .npz file if there are arrays."""

import datetime
import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tc_reference.arguments import describe, require, require_memory

DATA = Path(__file__).with_name("data")


def _today() -> str:
    return datetime.datetime.now(datetime.UTC).date().isoformat()


@dataclass(frozen=True)
class Provenance:
    """Where a recording came from. `versions` maps "driver", "CUDA" and the like to theirs.

    Example:
        >>> from tc_reference.recordings import Provenance
        >>> print(Provenance("T4", {"CUDA": "12.4"}, "Inline PTX.", "make record", "2025-01-31"))
        T4; CUDA 12.4; recorded on 2025-01-31 by `make record`
    """

    gpu: str
    versions: Mapping[str, str]
    method: str
    command: str
    date: str = field(default_factory=_today)

    def __post_init__(self) -> None:
        for name in ("gpu", "method", "command", "date"):
            require(getattr(self, name), name, str, "a string")
        require(self.versions, "versions", Mapping, "a dict")

    def __str__(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        return f"{self.gpu}; {versions}; recorded on {self.date} by `{self.command}`"


@dataclass(frozen=True, eq=False)
class Recording:
    """What `save` was given. The arrays are read-only."""

    provenance: Provenance
    data: Any = field(repr=False)
    arrays: Mapping[str, np.ndarray] = field(repr=False)


def save(
    name: str,
    provenance: Provenance,
    data: Any = None,
    arrays: Mapping[str, np.ndarray] | None = None,
    folder: Path | str = DATA,
) -> None:
    """Write a recording, by default into the package.

    Args:
        name: The files' name, without a suffix.
        provenance: `cuda.describe_machine()` gives its first two fields.
        data: Anything that JSON can hold.
        arrays: Arrays of NumPy's own dtypes. Store other formats as bits.
        folder: Where to write.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from tc_reference import recordings
        >>> origin = recordings.Provenance("none", {}, "Made up.", "this example")
        >>> with TemporaryDirectory() as folder:
        ...     recordings.save("sizes", origin, [16, 8], folder=folder)
        ...     recordings.load("sizes", folder).data
        [16, 8]
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w .+-]*", name):
        raise ValueError(f'name must be a plain file name such as "times", not {describe(name)}')
    require(provenance, "provenance", Provenance, "a Provenance")
    # Both files are made in memory first, so that bad input leaves an older recording whole.
    try:
        text = json.dumps({"provenance": asdict(provenance), "data": data}, indent=1)
    except (TypeError, ValueError) as error:
        raise TypeError(f"data must be what JSON can hold, such as lists: {error}") from None
    archive = None if arrays is None else _archive(arrays)
    path = _as_path(folder)
    try:
        path.mkdir(parents=True, exist_ok=True)
        (path / f"{name}.json").write_text(text + "\n", encoding="utf-8")
        (path / f"{name}.npz").unlink(missing_ok=True)
        if archive:
            (path / f"{name}.npz").write_bytes(archive)
    except OSError as error:
        raise ValueError(f"folder: cannot write {error.filename}: {error.strerror}") from None


def names(folder: Path | str = DATA) -> list[str]:
    """The recordings that `load` can find.

    Example:
        >>> from tc_reference import recordings
        >>> "instructions" in recordings.names()
        True
    """
    if not (path := _as_path(folder)).is_dir():
        raise ValueError(f"folder: {path} is not a folder; leave it out for the package's own")
    return sorted(file.stem for file in path.glob("*.json"))


def load(name: str, folder: Path | str = DATA) -> Recording:
    """Read a recording, by default one that the package ships. A damaged one raises ValueError.

    Example:
        >>> from tc_reference import recordings
        >>> recordings.load("products").provenance.command
        'python benchmarks/record_arithmetic.py'
    """
    known = names(folder)
    if not isinstance(name, str) or name not in known:
        choice = f"choose from {', '.join(known)}" if known else f"{folder} has none"
        raise ValueError(f"name: there is no recording {describe(name)}; {choice}")
    arrays = {}
    if (path := Path(folder, f"{name}.npz")).exists():
        with reading(path), path.open("rb") as file, np.load(file) as archive:
            arrays = {key: read_only(archive[key]) for key in archive}
    with reading(path := Path(folder, f"{name}.json")):
        content = json.loads(path.read_text(encoding="utf-8"))
        return Recording(Provenance(**content["provenance"]), content["data"], arrays)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report any failure as damage to this file. zipfile, zlib and NumPy have a dozen kinds."""
    try:
        yield
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror or error}") from error
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, incomplete or no recording; restore it, or record it again"
        ) from error


def read_only(array: np.ndarray) -> np.ndarray:
    """The same array, locked: records are shared between everyone who asks for them."""
    array.flags.writeable = False
    return array


def _as_path(folder: Path | str) -> Path:
    require(folder, "folder", Path | str, "a path")
    return Path(folder)


def _archive(arrays: Mapping[str, np.ndarray]) -> bytes | None:
    """The bytes of an .npz file, or None if there is nothing to put in one."""
    require(arrays, "arrays", Mapping, "a dict of arrays by name")
    for key, array in arrays.items():
        if not isinstance(key, str) or key in ("file", "allow_pickle"):  # NumPy's own arguments
            raise ValueError(f"arrays: {describe(key)} cannot name an array; choose another name")
        if not isinstance(array, np.ndarray | np.generic) or np.ma.isMaskedArray(array):
            raise TypeError(
                f"arrays[{key!r}] must be a plain NumPy array, not a {type(array).__name__}"
            )
        if array.dtype.type.__module__ != "numpy" or array.dtype.hasobject:
            raise TypeError(f"arrays[{key!r}] is {array.dtype}, which .npz loses; use to_bits")
        require_memory(array.shape, array.itemsize, f"arrays[{key!r}]")
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue() if arrays else None
