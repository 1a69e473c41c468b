"""The paths of one page's files in an output directory."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from nask_core.io.generated_files import CROPS, MASK, RECORDS, SOURCE_COPY, TEXT, VISUALIZATION, to_jpeg_name


@dataclass(frozen=True)
class PageFiles:
    """The output paths of one page, whether or not the files exist."""

    record_path: Path
    image_paths: dict[str, Path]  # by kind
    crop_directory: Path
    text_path: Path

    @classmethod
    def from_name(cls, output_directory: Path, name: PurePosixPath) -> 'PageFiles':
        """Return the paths under `output_directory` for the source called `name`."""
        file_names = {VISUALIZATION: to_jpeg_name(name), MASK: f'{name}.png', SOURCE_COPY: to_copy_name(name)}
        return cls(
            output_directory / RECORDS / f'{name}.json',
            {kind: output_directory / kind / file_name for kind, file_name in file_names.items()},
            output_directory / CROPS / name,
            output_directory / TEXT / f'{name}.txt',
        )

    def get_crop_path(self, region_index: int) -> Path:
        """Return the path of the crop of region `region_index`."""
        return self.crop_directory / f'{region_index:04}.png'

    def list_crops(self) -> list[Path]:
        """Return the sorted paths of the crops that exist."""
        return sorted(self.crop_directory.glob('[0-9]' * 4 + '*.png'))


def to_copy_name(name: PurePosixPath) -> str:
    """Return the file name for a copy of the source `name`: a PNG stays one, and other formats become JPEG."""
    return str(name) if name.suffix.lower() == '.png' else to_jpeg_name(name)
