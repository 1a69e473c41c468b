"""A dataset for MMOCR's detection JSON, validated when it is loaded rather than in the middle of an epoch."""

import json
import logging
import os
from pathlib import Path
from typing import Any, Literal

import numpy as np
from mmengine.logging import print_log
from mmocr.datasets import OCRDataset
from mmocr.registry import DATASETS

from nask_core.annotations.schema import IGNORE_TEXT, to_instance, to_points
from nask_core.geometry.polygons import repair_polygon

HOLDOUT_INTERVAL = 10
TRAINING_FILE_NAME, VALIDATION_FILE_NAME = 'textdet_train.json', 'textdet_val.json'


@DATASETS.register_module()
class PolygonDataset(OCRDataset):
    """Load MMOCR's detection JSON, repair its training polygons, and reject a file without a trainable region.

    With `test_mode=True`, the polygons and the list of images are unchanged, so that scores remain comparable.

    Args:
        *args: Passed to MMOCR's `OCRDataset`.
        holdout: For data without a validation split: 'only' keeps every tenth image, and 'without' the others.
        **kwargs: Passed to MMOCR's `OCRDataset`, such as `ann_file`, `data_root` and `pipeline`.
    """

    def __init__(self, *args: Any, holdout: Literal['only', 'without'] | None = None, **kwargs: Any) -> None:
        if holdout not in (None, 'only', 'without'):
            raise ValueError(f"holdout must be 'only', 'without' or None, got {holdout!r}.")
        self.holdout = holdout
        super().__init__(*args, **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        """Return the validated entry of each image in `ann_file` that `holdout` selects."""
        images = self._load_annotation_file()
        if self.holdout:
            images = self._select_holdout_side(images)
        images = self._drop_missing_images(images)
        instances = [instance for image in images for instance in image['instances']]
        if not self.test_mode:
            self._repair_polygons(instances)
            if all(instance['ignore'] for instance in instances):
                raise ValueError(
                    f'{self.ann_file} has no text to learn from: each of its {len(instances)} regions '
                    f'is ignored ("{IGNORE_TEXT}") or has no area.'
                )
        return images

    def _select_holdout_side(self, images: list[dict[str, Any]]) -> list[dict[str, Any]]:
        # By path, so that an image that is listed twice is not on both sides.
        held_out_paths = {image['img_path'] for image in images[::HOLDOUT_INTERVAL]}
        selected = [image for image in images if (image['img_path'] in held_out_paths) == (self.holdout == 'only')]
        if images and not selected:
            raise ValueError(f'{self.ann_file} has too few images to hold one out for validation.')
        return selected

    def _load_annotation_file(self) -> list[dict[str, Any]]:
        try:
            content = json.loads(Path(self.ann_file).read_bytes())
        except ValueError as error:
            raise ValueError(f'{self.ann_file} is not JSON: {error}') from error
        if not isinstance(content, dict) or not isinstance(content.get('data_list'), list):
            raise ValueError(f'{self.ann_file} is not in MMOCR\'s format: it has no "data_list".')
        for key, value in content.get('metainfo', {}).items():
            self._metainfo.setdefault(key, value)
        images = []
        for index, image in enumerate(content['data_list']):
            try:
                instances = [_normalize_instance(instance) for instance in image['instances']]
                path = image['img_path'].replace('\\', '/')  # as a converter run on Windows writes it
                images.append(self.parse_data_info({**image, 'img_path': path, 'instances': instances}))
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                cause = f'{error} is missing' if isinstance(error, KeyError) else error
                raise ValueError(f'{self.ann_file}, data_list[{index}]: {cause}') from error
        return images

    def _drop_missing_images(self, images: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if not images:
            raise ValueError(f'{self.ann_file} lists no images.')
        missing_paths = {image['img_path'] for image in images if not Path(image['img_path']).is_file()}
        existing_images = [image for image in images if image['img_path'] not in missing_paths]
        if missing_paths:
            count, example = len(images) - len(existing_images), min(missing_paths)
            message = f'{self.ann_file}: {count} of {len(images)} images were not found, such as {example}.'
            if self.test_mode or not existing_images:
                raise FileNotFoundError(f'{message} Check data_root and data_prefix.')
            print_log(f'{message} Training continues without them.', 'current', logging.WARNING)
        return existing_images

    def _repair_polygons(self, instances: list[dict[str, Any]]) -> None:
        repaired_count = ignored_count = 0
        for instance in instances:
            ring, is_changed = repair_polygon(instance['polygon'])
            if ring is None:
                instance['ignore'] = True
                ignored_count += 1
            else:
                instance['polygon'] = ring.ravel().tolist()
                repaired_count += is_changed
        if repaired_count or ignored_count:
            message = (
                f'{self.ann_file}: repaired {repaired_count} self-crossing polygons, '
                f'ignored {ignored_count} with no area.'
            )
            print_log(message, 'current', logging.WARNING)


@DATASETS.register_module()
class AutoSplitDataset(PolygonDataset):
    """Load as `PolygonDataset` does, and split off validation images where there is no `textdet_val.json`.

    MMOCR's preparer writes none. That name then selects every tenth image of the `textdet_train.json` beside it, and
    `textdet_train.json` selects the other images.

    Args:
        *args: Passed to `PolygonDataset`.
        **kwargs: Passed to `PolygonDataset`. Any `holdout`, even `None`, disables the automatic split.
    """

    ann_file: str

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.is_automatic = 'holdout' not in kwargs
        super().__init__(*args, **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        """Return the validated entry of each image in the split that `ann_file` names."""
        path = Path(self.ann_file)
        training_path, validation_path = path.with_name(TRAINING_FILE_NAME), path.with_name(VALIDATION_FILE_NAME)
        # A broken symbolic link is an error to report, not a missing split.
        if self.is_automatic and not os.path.lexists(validation_path):
            if path == validation_path:
                self.ann_file, self.holdout = str(training_path), 'only'
            elif path == training_path and not self.test_mode:
                self.holdout = 'without'
                message = f'There is no {validation_path}, so every tenth training image is held out for validation.'
                print_log(f'{message} Set holdout=None to train on all of them.', 'current')
        return super().load_data_list()


def _normalize_instance(instance: dict[str, Any]) -> dict[str, Any]:
    """Return `instance` with a validated flat polygon, its 'ignore' flag, and defaults for missing keys."""
    polygon = np.asarray(instance['polygon'], dtype=np.float64).ravel()
    if len(polygon) % 2 or not np.isfinite(polygon).all():
        raise ValueError(f'a polygon must be finite x, y pairs, got {instance["polygon"]}')
    if len(polygon):
        to_points(polygon)  # rejects a polygon that is too complex to repair
    ignore = bool(instance.get('ignore')) or instance.get('text') == IGNORE_TEXT
    # MMOCR's pipelines read a box and its label, which manually written JSON often lacks.
    defaults = to_instance(polygon.reshape(-1, 2) if len(polygon) else np.zeros((1, 2)), None, ignore)
    return {**defaults, **instance, 'polygon': polygon.tolist(), 'ignore': ignore}
