"""Writes detections as a zip file for the ICDAR 2015 evaluation."""

import io
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from nask_core.errors import InputError
from nask_core.geometry.exif_orientation import to_stored_pixels
from nask_core.geometry.polygons import to_ring, to_shape
from nask_core.io.atomic_write import translate_write_errors, write_atomically
from nask_core.io.file_types import IMAGE_SUFFIXES
from nask_core.io.images import ImageHeader, read_header
from nask_core.io.sources import Source, list_entries, list_files
from nask_core.results.conflicts import OVERWRITE_HINT


class IcdarSubmission:
    """Collects a `res_<image>.txt` for each image: clockwise rectangles in integer pixels before EXIF rotation.

    Args:
        inputs: The run's input paths, whose image headers give the EXIF orientation.
        sources: The run's sources. No two may have the same stem.
        path: The zip file.
        overwrite: Whether to replace a zip file that contains other images.
    """

    def __init__(self, inputs: Sequence[Path], sources: Sequence[Source], path: Path, overwrite: bool) -> None:
        self.path = path
        self.overwrite = overwrite
        self.header_sources = {
            source.label: source for item in inputs for source in list_files(item, IMAGE_SUFFIXES, read_header)
        }
        self.members: dict[str, str] = {}
        source_by_member: dict[str, Source] = {}
        for source in sources:
            member_name = _get_member_name(source)
            if (other := source_by_member.setdefault(member_name.casefold(), source)) is not source:
                raise InputError(f'{other.label} and {source.label} would both be {member_name} in a submission')
        self._member_keys = source_by_member.keys()

    def check_existing_file(self) -> None:
        """Raise `InputError` if the zip file exists with other images, unless it is to be overwritten."""
        entries = list_entries(self.path) if self.path.exists() and not self.overwrite else []
        if names := [entry.name for entry in entries if entry.name.name.casefold() not in self._member_keys]:
            raise InputError(f'{self.path} contains the results of other images, such as {names[0]}; {OVERWRITE_HINT}')

    def add_detections(self, source: Source, polygons: Sequence[ArrayLike]) -> None:
        """Add the minimum-area rectangles of `polygons`, which are in the displayed pixels of `source`."""
        header_source = self.header_sources.get(source.label)
        header = header_source.read() if header_source else ImageHeader((0, 0), 1)  # a document page has no rotation
        boxes = (
            cv2.boxPoints(cv2.minAreaRect(to_stored_pixels(polygon, *header).astype(np.float32)))
            for polygon in polygons
        )
        rings = (to_ring(to_shape(box.round())) for box in boxes)
        lines = (','.join(map(str, ring.astype(int).ravel())) for ring in rings if ring is not None and len(ring) == 4)
        self.members[_get_member_name(source)] = ''.join(f'{line}\r\n' for line in lines)

    def finalize_output(self) -> None:
        """Write the zip file."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, 'w', zipfile.ZIP_DEFLATED) as archive:
            for name, text in self.members.items():
                archive.writestr(name, text)
        with translate_write_errors(self.path):
            write_atomically(self.path, buffer.getvalue())


def _get_member_name(source: Source) -> str:
    return f'res_{os.fsencode(source.name.stem).decode(errors="backslashreplace")}.txt'
