"""The container: an uncompressed ZIP of `.npy` arrays and one JSON manifest, which `numpy.load` also opens.

ZIP keeps a CRC-32 of each member. The archive's comment, the seal, is a CRC-32 of all the other bytes.
"""

from __future__ import annotations

import contextlib
import io
import json
import math
import os
import shutil
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ecsjobs.schema.errors import EcsError

MANIFEST = "world.json"
_SEAL = b"ecsjobs %08x"
_SEAL_BYTES = len(_SEAL % 0)
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_ARRAY_HEADER_BYTES = 4096
_PIECE_BYTES = 2**18  # checksummed and copied while it is in cache


class Damaged(Exception):
    """The file contradicts itself. The text says how."""


def require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise Damaged(otherwise)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` in one step, and only if it was written to the end."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise EcsError(f"Cannot save to {path}: it is a folder or a device. Give the name of a file.")
    partial = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "x+b") as file:
            with contextlib.suppress(OSError):
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


def _content_start(file: BinaryIO, member: zipfile.ZipInfo) -> int:
    file.seek(member.header_offset)
    return (
        member.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
    )


def _seal(file: BinaryIO, members: Sequence[zipfile.ZipInfo]) -> bytes:
    end = file.seek(0, os.SEEK_END) - _SEAL_BYTES
    position = checksum = 0
    for start, size in [*((_content_start(file, member), member.file_size) for member in members), (end, 0)]:
        require(position <= start <= end, "its members overlap, or claim more bytes than it has")
        file.seek(position)
        checksum, position = zlib.crc32(file.read(start - position), checksum), start + size
    return _SEAL % checksum


class Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._zip = file, zipfile.ZipFile(file, "w")
        self._zip.comment = _SEAL % 0

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            with contextlib.suppress(OSError, ValueError):
                self._zip.close()
            return
        self._zip.close()
        seal = _seal(self._file, self._zip.infolist())
        self._file.seek(-_SEAL_BYTES, os.SEEK_END)
        self._file.write(seal)

    def bytes(self, name: str, content: bytes) -> None:
        self._zip.writestr(zipfile.ZipInfo(name), content)  # undated, so equal worlds make equal files

    def manifest(self, manifest: dict[str, Any]) -> None:
        self.bytes(MANIFEST, json.dumps(manifest).encode())

    def array(self, name: str, dtype: Any, pieces: Sequence[np.ndarray], item: tuple[int, ...] = ()) -> None:
        """One array: the pieces, end to end. Each of their rows has the shape `item`."""
        dtype = np.dtype(dtype)
        header = {"descr": dtype.str, "fortran_order": False, "shape": (sum(map(len, pieces)), *item)}
        with self._zip.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
            np.lib.format.write_array_header_1_0(member, header)
            for piece in pieces:
                content = np.ascontiguousarray(piece, dtype).reshape(-1).view(np.uint8).data
                for start in range(0, len(content), _PIECE_BYTES):
                    member.write(content[start : start + _PIECE_BYTES])


class Reader:
    """Never allocates more for a member than the file holds."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, file.seek(0, os.SEEK_END)
        with zipfile.ZipFile(file) as directory:
            self._listed, self._comment = directory.infolist(), directory.comment
        self._members = {member.filename: member for member in self._listed}

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def check_seal(self) -> None:
        require(self._comment == _seal(self._file, self._listed), "its checksum is wrong")

    def bytes(self, name: str) -> np.ndarray:
        require(name in self._members, f"it lacks {name}")
        member = self._members[name]
        require(member.compress_type == zipfile.ZIP_STORED, f"{name} is compressed")
        start = self._file.seek(_content_start(self._file, member))
        require(start + member.file_size <= self._size, f"{name} claims more bytes than the file has")
        content, checksum = np.empty(member.file_size, np.uint8), 0
        for start in range(0, len(content), _PIECE_BYTES):
            piece = content[start : start + _PIECE_BYTES].data
            require(self._file.readinto(piece) == len(piece), f"{name} is cut short")  # type: ignore[attr-defined]
            checksum = zlib.crc32(piece, checksum)
        require(checksum == member.CRC, f"the checksum of {name} is wrong")
        return content

    def manifest(self) -> Any:
        return json.loads(self.bytes(MANIFEST).tobytes())

    def array(self, name: str, dtype: Any, *shape: int | None) -> np.ndarray:
        """An array that must have this dtype and shape, where None stands for any extent."""
        content, dtype = self.bytes(f"{name}.npy"), np.dtype(dtype)
        header = io.BytesIO(content[:_ARRAY_HEADER_BYTES].data)
        require(np.lib.format.read_magic(header) == (1, 0), f"{name} has an unknown header")
        found, fortran, found_dtype = np.lib.format.read_array_header_1_0(header)
        content = content[header.tell() :]
        require(found_dtype == dtype and not fortran, f"{name} holds {found_dtype}, not {dtype}")
        fits = len(found) == len(shape) and all(
            extent >= 0 and wanted in (None, extent) for wanted, extent in zip(shape, found, strict=True)
        )
        require(fits, f"{name} has the shape {found}, not {shape}")
        require(math.prod(found) * dtype.itemsize == len(content), f"{name} claims a size it does not have")
        require(dtype.kind != "b" or content.max(initial=0) <= 1, f"{name} holds more than true and false")
        return content.view(dtype).reshape(found)
