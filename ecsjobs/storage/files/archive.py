"""The container: an uncompressed ZIP of `.npy` arrays and one JSON manifest, which `numpy.load` also opens.

ZIP keeps a CRC-32 of each member. The archive's comment, the seal, is a CRC-32 of all the other bytes.
"""

from __future__ import annotations

import contextlib
import math
import os
import struct
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from ecsjobs.storage.files.checks import require

MANIFEST = "world.json"
_SEAL = b"ecsjobs %08x"
_SEAL_BYTES = len(_SEAL % 0)
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_PIECE_BYTES = 2**18  # checksummed and copied while it is in cache
_SEND_BYTES = 2**22


def _content_start(file: BinaryIO, member: zipfile.ZipInfo) -> int:
    file.seek(member.header_offset)
    name_and_extra = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    return file.tell() + sum(name_and_extra)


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
        self._sent = 0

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

    def content(self, name: str, content: bytes) -> None:
        self._zip.writestr(zipfile.ZipInfo(name), content)  # undated, so equal worlds make equal files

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
                    self._send_on()

    def _send_on(self) -> None:
        """Have the disk start on what is written, so that the last flush has little to wait for."""
        if hasattr(os, "posix_fadvise") and self._file.tell() > self._sent + _SEND_BYTES:
            os.posix_fadvise(self._file.fileno(), self._sent, _SEND_BYTES, os.POSIX_FADV_DONTNEED)
            self._sent += _SEND_BYTES


class MemberReader:
    """A member that is read in order, straight to where it is wanted. The last read checks the checksum."""

    def __init__(self, file: BinaryIO, info: zipfile.ZipInfo, start: int) -> None:
        self._file: Any = file
        self._info, self._position, self.left, self._checksum = info, start, info.file_size, 0

    def read(self, size: int) -> bytes:
        return self.read_into(np.empty(min(size, self.left), np.uint8)).tobytes()

    def read_into(self, array: np.ndarray) -> np.ndarray:
        if not array.flags.c_contiguous:
            array[...] = self.read_into(np.empty(array.shape, array.dtype))
            return array
        content, name = array.reshape(-1).view(np.uint8), self._info.filename
        self._file.seek(self._position)
        for start in range(0, len(content), _PIECE_BYTES):
            piece = content[start : start + _PIECE_BYTES].data
            require(self._file.readinto(piece) == len(piece), f"{name} is cut short")
            self._checksum = zlib.crc32(piece, self._checksum)
        self._position, self.left = self._position + len(content), self.left - len(content)
        require(self.left or self._checksum == self._info.CRC, f"the checksum of {name} is wrong")
        require(array.dtype.kind != "b" or content.max(initial=0) <= 1, f"{name} holds a bool above 1")
        return array


class Reader:
    """Never allocates more for a member than the file holds."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, file.seek(0, os.SEEK_END)
        with zipfile.ZipFile(file) as directory:
            self._listed, self._comment = directory.infolist(), directory.comment
        self._infos = {info.filename: info for info in self._listed}
        self._opened: dict[str, MemberReader] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._infos

    def check_seal(self) -> None:
        require(self._comment == _seal(self._file, self._listed), "its checksum is wrong")

    def check_the_rest(self) -> None:
        """Check the members that loading had no use for."""
        for name in self._infos:
            member = self._opened.get(name) or self._member(name)
            while member.left:
                member.read(_PIECE_BYTES)

    def _member(self, name: str) -> MemberReader:
        require(name in self._infos, f"it lacks {name}")
        info = self._infos[name]
        require(info.compress_type == zipfile.ZIP_STORED, f"{name} is compressed")
        start = _content_start(self._file, info)
        require(start + info.file_size <= self._size, f"{name} claims more bytes than the file has")
        self._opened[name] = MemberReader(self._file, info, start)
        return self._opened[name]

    def content(self, name: str) -> bytes:
        return self._member(name).read(self._size)

    def open_array(self, name: str, dtype: Any, *shape: int | None) -> tuple[MemberReader, tuple[int, ...]]:
        """The items and shape of an array that must have this dtype and shape. None stands for any extent."""
        member: Any = self._member(f"{name}.npy")
        require(np.lib.format.read_magic(member) == (1, 0), f"{name} has an unknown header")
        found, fortran, kind = np.lib.format.read_array_header_1_0(member)
        require(kind == dtype and not fortran, f"{name} holds {kind}, not {np.dtype(dtype)}")
        fits = len(found) == len(shape) and all(
            extent >= 0 and wanted in (None, extent) for wanted, extent in zip(shape, found, strict=True)
        )
        require(fits, f"{name} has the shape {found}, not {shape}")
        require(math.prod(found) * kind.itemsize == member.left, f"{name} claims a size it does not have")
        return member, found

    def array(self, name: str, dtype: Any, *shape: int | None) -> np.ndarray:
        member, found = self.open_array(name, dtype, *shape)
        return member.read_into(np.empty(found, dtype))
