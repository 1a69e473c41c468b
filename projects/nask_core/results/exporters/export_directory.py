"""One directory of an export: its images, and the manifest that tells generated labels from edited ones."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import cv2

from nask_core.errors import InputError
from nask_core.io.atomic_write import write_atomically, write_json
from nask_core.io.generated_files import EXPORT_MANIFEST_FILE_NAME, LABELPLUS_FILE_NAME, read_tag, remove_tag
from nask_core.io.images import decode_image
from nask_core.io.sources import Source, build_file_entry
from nask_core.io.text_parsing import get_field
from nask_core.results.corrected_pages import CorrectedPage
from nask_core.results.exporters.labelme import METADATA_KEY
from nask_core.results.exporters.labelplus import read_translation_file
from nask_core.results.locking import Notifier
from nask_core.results.original_images import FORMAT_BY_SUFFIX, read_original
from nask_core.results.page_files import to_copy_name
from nask_core.results.provenance import PIXEL_FINGERPRINT_PREFIX, compute_fingerprint
from nask_core.results.record import read_record


class ExportedImage(NamedTuple):
    """A page whose image is in the export directory."""

    corrected_page: CorrectedPage
    name: str  # of the image file
    size: tuple[int, int]  # its width and height in pixels
    fingerprints: list[str]  # of the source image and of that file


class ExportDirectory:
    """Adds images to the directory at `path`, and decides which of its labels may be replaced.

    Args:
        path: The directory. It may contain the original pages.
        overwrite: Whether to replace edited labels.
        notify: Receives a message for each edited file that is kept.
    """

    def __init__(self, path: Path, overwrite: bool, notify: Notifier) -> None:
        self.path = path
        self.overwrite = overwrite
        self.notify = notify
        manifest_path = path / EXPORT_MANIFEST_FILE_NAME
        manifest = read_record(manifest_path).content if manifest_path.is_file() else {}
        self._copy_names = get_field(manifest, 'copies', list, [])  # the images that an export created
        self._image_names = get_field(manifest, 'images', dict, {})  # by page name
        self._fingerprints = get_field(manifest, 'fingerprints', dict, {})  # of the source, by image name
        self._label_digests = get_field(manifest, 'labels', dict, {})  # of the last two versions that were generated

    def write_manifest(self) -> None:
        """Write the manifest. Call it before each write that it describes, so that an interruption loses nothing."""
        images = {'copies': self._copy_names, 'images': self._image_names, 'fingerprints': self._fingerprints}
        write_json(self.path / EXPORT_MANIFEST_FILE_NAME, {'version': 1, **images, 'labels': self._label_digests})

    def claim_labels(self, key: str, stored_digest: str | None, digest: str, legacy_digest: str | None = None) -> bool:
        """Return whether the labels called `key` may be replaced, and if so, register the new ones' `digest`.

        `stored_digest` is that of the labels in the directory, or None if it has none. `legacy_digest` is that of
        the labels that release 0.4.0, which wrote no manifest, would have generated.
        """
        is_generated = stored_digest == digest or stored_digest in get_field(
            self._label_digests, key, list, [legacy_digest]
        )
        if stored_digest is None or is_generated or self.overwrite:
            self._label_digests[key] = sorted({stored_digest, digest} if stored_digest and is_generated else {digest})
            return True
        return False

    def assign_image_names(
        self, pages: Sequence[CorrectedPage], originals: Mapping[PurePosixPath, Source]
    ) -> list[str]:
        """Return an image name for each of `pages`, given their `originals`. An exported page keeps its name.

        An editor names its label file after the image's stem, so 1.jpg and 1.png become 1.jpg.jpg and 1.png.png.
        """
        stored_names = [self._find_exported_name(page) for page in pages]
        names = [
            stored_name or self._choose_image_name(page, originals.get(page.name))
            for page, stored_name in zip(pages, stored_names, strict=True)
        ]
        stem_counts = Counter(Path(name).stem.casefold() for name in names)
        return [
            name if stored_name or stem_counts[Path(name).stem.casefold()] == 1 else page.name.name + Path(name).suffix
            for page, name, stored_name in zip(pages, names, stored_names, strict=True)
        ]

    def _find_exported_name(self, page: CorrectedPage) -> str | None:
        if isinstance(name := self._image_names.get(page.name.name), str):
            return Path(name).name
        # Release 0.4.0 wrote no manifest, so its pages are recognized by their labels.
        name = Path(to_copy_name(page.name)).name
        with suppress(InputError):
            if (label_path := (self.path / name).with_suffix('.json')).is_file():
                content = read_record(label_path).content
                fingerprints = get_field(get_field(content, METADATA_KEY, dict), 'fingerprints', list)
                return name if content.get('imagePath') == name and _get_fingerprint(page) in fingerprints else None
        return name if name in self._translated_names and name not in self._fingerprints else None

    @cached_property
    def _translated_names(self) -> set[str]:
        with suppress(InputError):
            return {name for name, _ in read_translation_file(self.path / LABELPLUS_FILE_NAME).sections}
        return set()

    def _choose_image_name(self, page: CorrectedPage, original: Source | None) -> str:
        name, copy_name = page.name.name, Path(to_copy_name(page.name)).name
        if page.name.suffix.lower() in FORMAT_BY_SUFFIX and (self.path / name).is_file():
            return name
        if original is None:
            return copy_name
        return (
            name if page.name.suffix.lower() == '.png' or read_original(original, page.name.suffix) else f'{name}.png'
        )

    def export_image(self, page: CorrectedPage, name: str, original: Source | None) -> ExportedImage:
        """Create the image `name` of `page` from `original`, or else from its page copy. An existing file is kept.

        Raise `InputError` if the image is neither the one that was read, nor an edited version of its export.
        """
        path, expected_fingerprint = self.path / name, _get_fingerprint(page)
        stored_path = path if path.exists() else page.image_path if original is None else None
        if stored_path is not None and not stored_path.is_file():
            raise InputError(
                f'{page.name}: the results contain no copy of this page; pass the original input as --images'
            )
        source = (
            original
            if stored_path is None and original
            else build_file_entry(stored_path or path).to_source(decode_image)
        )
        image, tag = source.read(), stored_path and read_tag(stored_path)
        size, fingerprint = (image.shape[1], image.shape[0]), compute_fingerprint(image)
        if page.page.size not in (None, size) or expected_fingerprint not in (
            None,
            fingerprint,
            tag and tag.fingerprint,
        ):
            was_exported = (
                self._find_exported_name(page) == name
                and self._fingerprints.get(name, expected_fingerprint) == expected_fingerprint
            )
            if stored_path != path or tag or not was_exported:
                raise InputError(f'{source.label} is not the image that was read as {page.name}')
            self.notify(f'{path}: was edited, so it is kept')

        self._image_names[page.name.name], self._fingerprints[name] = name, expected_fingerprint
        if (stored_path != path or tag) and name not in self._copy_names:
            self._copy_names.append(name)
        if stored_path != path:
            if stored_path is None:
                content = read_original(source, path.suffix) or cv2.imencode('.png', image)[1].tobytes()
            else:  # a lossy copy keeps its tag, which is the only evidence of its source
                content = stored_path.read_bytes()
                content = remove_tag(content) if fingerprint == expected_fingerprint else content
            self.write_manifest()
            write_atomically(path, content)
        return ExportedImage(page, name, size, [*dict.fromkeys([expected_fingerprint or fingerprint, fingerprint])])


def _get_fingerprint(page: CorrectedPage) -> str | None:
    """Return the fingerprint of the image that was read as `page`, if its record has one."""
    source = page.record.source if page.record else None
    return source.fingerprint if source and source.fingerprint.startswith(PIXEL_FINGERPRINT_PREFIX) else None
