"""Write photos with synthetic words as an MMOCR detection dataset."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from nask_core.annotations.schema import DETECTION_METAINFO, to_instance
from nask_core.errors import InputError
from nask_core.geometry.resampling import downsample_for_resize
from nask_core.io.atomic_write import check_paths_absent, encode_jpeg, write_json, write_once
from nask_core.io.inputs import list_sources
from nask_core.io.sources import Source, build_file_entry
from nask_core.io.text_parsing import decode_text
from nask_core.runtime.process_pool import map_in_processes
from nask_core.synth.random_generator import RandomGenerator
from nask_core.synth.scene_text_renderer import SceneTextRenderer

SHORT_SIDE = 640
MAX_ASPECT_RATIO = 2


def read_words(path: Path) -> list[str]:
    """Return the whitespace-separated words in the text file at `path`. Raise `InputError` if there are none."""
    words = build_file_entry(path).to_source(lambda file: decode_text(file.read())).read().split()
    if not words:
        raise InputError(f'{path}: contains no words')
    return words


@cache
def _list_photos(inputs: tuple[Path, ...], output_directory: Path) -> list[Source[np.ndarray]]:
    """Return the photos in `inputs`. Each worker calls this, since processes cannot share an open archive."""
    excluded = [output_directory / 'textdet_imgs']
    return [photo for index, path in enumerate(inputs) for photo in list_sources(path, index, excluded)]


def write_scenes(
    renderer: SceneTextRenderer,
    inputs: Sequence[Path],
    output_directory: Path,
    split: str,
    count: int,
    seed: int = 0,
    jobs: int | None = None,
) -> tuple[int, list[str]]:
    """Write `count` images and their annotation file. Return the word count, and a message for each unreadable photo.

    Args:
        renderer: Renders the words.
        inputs: Files, directories or archives of background photos.
        output_directory: Receives `textdet_<split>.json` and `textdet_imgs/<split>/`.
        split: Name of the dataset split.
        count: Number of images.
        seed: Determines the images, together with `split`.
        jobs: Number of worker processes.
    """
    annotation_path = output_directory / f'textdet_{split}.json'
    check_paths_absent([annotation_path])
    write_scene = partial(_write_scene, tuple(inputs), output_directory, split, seed)
    results = map_in_processes(renderer, write_scene, count, jobs)
    scenes = [scene for scene, _ in results]
    write_json(annotation_path, {'metainfo': DETECTION_METAINFO, 'data_list': scenes})
    error_messages = sorted({message for _, messages in results for message in messages})
    return sum(len(scene['instances']) for scene in scenes), error_messages


def _write_scene(
    inputs: tuple[Path, ...], output_directory: Path, split: str, seed: int, renderer: SceneTextRenderer, index: int
) -> tuple[dict[str, Any], list[str]]:
    rng, photos = RandomGenerator(f'{split} {seed} {index}'), _list_photos(inputs, output_directory)
    start_index, error_messages = rng.randrange(len(photos)), []
    for offset in range(len(photos)):
        try:
            photo = _sample_crop(photos[(start_index + offset) % len(photos)].read(), rng)
            break
        except InputError as error:
            error_messages.append(str(error))
    else:
        raise InputError(error_messages[0])
    instances = [to_instance(word.polygon, word.text, False) for word in renderer.render_text(photo, rng)]
    path = f'textdet_imgs/{split}/{index}.jpg'
    write_once(output_directory / path, encode_jpeg(photo))
    return {'img_path': path, 'height': photo.shape[0], 'width': photo.shape[1], 'instances': instances}, error_messages


def _sample_crop(photo: np.ndarray, rng: RandomGenerator) -> np.ndarray:
    """Return a random crop of `photo`, resized to `SHORT_SIDE`, so that a few photos give many backgrounds."""
    photo_shape = np.array(photo.shape[:2])
    crop_shape = np.ceil(np.minimum(photo_shape, MAX_ASPECT_RATIO * photo_shape.min()) * rng.uniform(0.6, 1)).astype(
        int
    )
    top, left = rng.numpy.integers(0, photo_shape - crop_shape + 1)
    scale = SHORT_SIDE / crop_shape.min()
    crop = downsample_for_resize(photo[top : top + crop_shape[0], left : left + crop_shape[1]], scale)
    return cv2.resize(crop, np.rint(crop_shape[::-1] * scale).astype(int).tolist())
