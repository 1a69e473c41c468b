"""Read untrusted zip and CBZ archives, with limits on their member count and uncompressed size."""

import re
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from nask_core.errors import InputError, summarize_error
from nask_core.io.file_types import NOT_A_ZIP_MESSAGE
from nask_core.io.handle_cache import CachedHandle

MAX_MEMBER_BYTES = 2**30
MAX_TOTAL_BYTES = 2**37  # SynthText has 41 GB
MAX_MEMBERS = 1_000_000
UTF8_FLAG, ENCRYPTED_FLAG = 0x800, 0x1
# Exceptions that zipfile raises for corrupt data when reading a member, and when opening a member or an archive.
READ_ERRORS = EOFError, zipfile.BadZipFile, zlib.error
OPEN_ERRORS = (*READ_ERRORS, NotImplementedError, OverflowError, ValueError, struct.error)


def sanitize_relative_path(name: str) -> PurePosixPath:
    """Return the untrusted `name` as a relative path that cannot escape the output directory."""
    parts = re.split(r'[/\\]', re.sub(r'[:\0]', '_', name))
    return PurePosixPath(*(part for part in parts if part not in ('', '.', '..')))


def _decode_member_names(members: Sequence[zipfile.ZipInfo]) -> list[str]:
    """Return the file names of `members`, detecting the encoding of those without the UTF-8 flag.

    macOS writes unflagged UTF-8 and Japanese Windows writes Shift-JIS; zipfile decodes both as code page 437.
    """
    for encoding in ('utf-8', 'cp932'):
        with suppress(UnicodeError):
            return [
                member.filename
                if member.flag_bits & UTF8_FLAG
                else member.orig_filename.encode('cp437').decode(encoding)
                for member in members
            ]
    return [member.filename for member in members]


def _open_zip(file: Path | IO[bytes]) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except OPEN_ERRORS as error:
        raise InputError(NOT_A_ZIP_MESSAGE if 'not a zip' in str(error) else summarize_error(error)) from error


class Archive:
    """A zip archive read from `file`. `members` lists the decoded name and `ZipInfo` of each file in it."""

    def __init__(self, file: Path | IO[bytes]) -> None:
        self._handle = CachedHandle(partial(_open_zip, file))
        members = [member for member in self._handle.get().infolist() if not member.filename.endswith('/')]
        if len(members) > MAX_MEMBERS or sum(member.file_size for member in members) > MAX_TOTAL_BYTES:
            raise InputError(
                f'has more than {MAX_MEMBERS:,} files, or unpacks to more than {MAX_TOTAL_BYTES // 2**30} GiB'
            )
        self.members = list(zip(_decode_member_names(members), members, strict=True))

    @contextmanager
    def open(self, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        """Yield a binary stream of `member`. Raise `InputError` if it is oversized, encrypted or corrupt."""
        if member.file_size > MAX_MEMBER_BYTES:
            raise InputError(f'unpacks to more than {MAX_MEMBER_BYTES // 2**30} GiB')
        if member.flag_bits & ENCRYPTED_FLAG:
            raise InputError('is protected by a password')
        # zipfile decompresses other methods without an output limit, regardless of `member.file_size`.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError('is not packed with Deflate; unpack the archive first')
        archive = self._handle.get()
        try:
            file = archive.open(member)
        except OPEN_ERRORS as error:
            raise InputError(summarize_error(error)) from error
        try:
            with file:
                yield file
        except READ_ERRORS as error:
            raise InputError(summarize_error(error)) from error
