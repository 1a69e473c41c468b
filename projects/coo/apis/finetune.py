"""`coo finetune`: fine-tune the comic detector and recognizer on corrected pages, and keep whichever is better."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from itertools import product, repeat
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from mmengine.config import Config
from mmengine.runner import Runner
from torch import Tensor

from coo.apis.export import export_model
from coo.datasets.pages import LabeledPage, read_labeled_pages
from nask.apis.weights import read_weights, write_weights
from nask.compat.cpu_amp import has_bfloat16
from nask_core import zoo
from nask_core.annotations.schema import DETECTION_METAINFO, to_instance
from nask_core.comics.detection import normalize_polarity
from nask_core.comics.fine_tuned import DETECTOR_FILE_NAME, READER_FILE_NAME
from nask_core.comics.orientation import estimate_quarter_turns
from nask_core.comics.reader import ComicReader
from nask_core.comics.recognition.backend import build_recognition_backend
from nask_core.errors import InputError, require_extra
from nask_core.evaluation.end_to_end import PageCounts, count_word_errors, evaluate_page, sum_page_counts
from nask_core.geometry.crops import to_gray
from nask_core.geometry.quarter_turns import rotate_image, rotate_polygon
from nask_core.io.atomic_write import check_paths_absent, write_all_or_none, write_atomically, write_json
from nask_core.io.images import decode_image
from nask_core.io.sources import build_file_entry
from nask_core.results.corrected_pages import list_corrected_pages
from nask_core.runtime.executor import count_usable_cores


class TrainingJob(NamedTuple):
    """One model to fine-tune: its pretrained model's name, its config's stem, and its output's file name."""

    model_name: str
    config_name: str
    file_name: Path


class ModelSelection(NamedTuple):
    """For each of `TRAINING_JOBS`, whether the fine-tuned model replaces the pretrained one."""

    use_fine_tuned_detector: bool
    use_fine_tuned_recognizer: bool


TRAINING_JOBS = (
    TrainingJob('nask-comic', 'comic_detector_finetune', Path(DETECTOR_FILE_NAME)),
    TrainingJob('coo-reader', 'comic_reader_finetune', Path(READER_FILE_NAME)),
)
OUTPUT_SUFFIXES = '.onnx', '.safetensors', '.log'
HOLDOUT_INTERVAL = 5
MAX_PAGE_COUNT = 2000


def finetune_models(
    corrections_directory: Path, output_directory: Path, minutes: float, log_message: Callable[[str], None] = print
) -> ModelSelection:
    """Fine-tune both models, write the combination with the fewest validation errors, and return that selection.

    Args:
        corrections_directory: Corrected results, or LabelMe files.
        output_directory: Receives each model's ONNX file, weights and training log.
        minutes: The time limit of training.
        log_message: Called with each progress message.
    """
    require_extra('onnx', 'onnx')
    import onnx

    check_paths_absent(
        output_directory / job.file_name.with_suffix(suffix) for job in TRAINING_JOBS for suffix in OUTPUT_SUFFIXES
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        train_pages, validation_pages = prepare_pages(corrections_directory, work_directory / 'data' / 'corrected')
        output_directory.mkdir(parents=True, exist_ok=True)  # before training, so that a failure costs no time
        effect_count = sum(len(page.effects.texts) for page in train_pages)
        log_message(f'Training on {effect_count} effects of {len(train_pages)} pages, for at most {minutes:g} minutes.')
        _run_training_jobs(work_directory, 60 * minutes)

        detector_path, recognizer_path = (work_directory / f'{job.model_name}.onnx' for job in TRAINING_JOBS)
        counts = evaluate_selections(detector_path, recognizer_path, validation_pages)
        selection = select_best_models(counts)
        files: dict[Path, bytes] = {}
        for job, is_fine_tuned in zip(TRAINING_JOBS, selection, strict=True):
            paths = {suffix: work_directory / f'{job.model_name}{suffix}' for suffix in OUTPUT_SUFFIXES}
            if not is_fine_tuned:
                # Loading and saving embeds the weights that the pretrained graph only refers to.
                onnx.save(onnx.load(zoo.ONNX_DIRECTORY / f'{job.model_name}.onnx'), paths['.onnx'])
                paths['.safetensors'] = zoo.get_pretrained_model(job.model_name).weights
            for suffix, path in paths.items():
                files[output_directory / job.file_name.with_suffix(suffix)] = path.read_bytes()
        write_all_or_none(files)

    before, after = _format_counts(counts[ModelSelection(False, False)]), _format_counts(counts[selection])
    log_message(f'On the {len(validation_pages)} pages that were held out:')
    log_message(f'  before: {before}\n  after:  {after}')
    for job, is_fine_tuned in zip(TRAINING_JOBS, selection, strict=True):
        description = 'fine-tuned model' if is_fine_tuned else 'pretrained model, which scored better'
        log_message(f'The {job.file_name.stem} is the {description}.')
    return selection


def _format_counts(counts: PageCounts) -> str:
    return (
        f'{count_word_errors(counts)} errors '
        f'({counts.correct_words} of {counts.words} words correct, {counts.false_positive_words} false positives)'
    )


def prepare_pages(corrections_directory: Path, dataset_directory: Path) -> tuple[list[LabeledPage], list[LabeledPage]]:
    """Return the training and validation splits of the pages in `corrections_directory`.

    They are written to `dataset_directory` as `textdet_train.json` and `textdet_val.json`, with their images.
    """
    pages = enumerate(_read_corrected_pages(corrections_directory))
    entries = [_write_page(dataset_directory, f'pages/{page_index}.png', *page) for page_index, page in pages]
    with_text = [
        entry
        for entry in entries
        if any(instance.get('text') and not instance['ignore'] for instance in entry['instances'])
    ]
    if len(with_text) < 2:
        raise InputError(
            f'{corrections_directory}: expected two or more pages with a transcribed effect, got {len(with_text)}'
        )
    without_text = [entry for entry in entries if entry not in with_text]
    held_out = with_text[1::HOLDOUT_INTERVAL] + without_text[1::HOLDOUT_INTERVAL]
    splits = {'train': [entry for entry in entries if entry not in held_out], 'val': held_out}
    paths = {split: dataset_directory / f'textdet_{split}.json' for split in splits}
    for split, data_list in splits.items():
        write_json(paths[split], {'metainfo': DETECTION_METAINFO, 'data_list': data_list})
    return read_labeled_pages(paths['train']), read_labeled_pages(paths['val'])


def _read_corrected_pages(directory: Path) -> Iterator[tuple[np.ndarray, list[dict[str, Any]], Sequence]]:
    """Yield each page's upright image, instances and links. An unreadable page raises, before any training."""
    if not directory.is_dir():
        raise InputError(f'{directory}: no such directory of results or of LabelMe files')
    sources = list_corrected_pages(directory)
    if len(sources) > MAX_PAGE_COUNT:
        raise InputError(f'{directory}: has {len(sources)} pages; for more than {MAX_PAGE_COUNT}, use mim train')
    recognition_backend = build_recognition_backend()
    for source in sources:
        corrected = source.read()
        if not corrected.image_path.is_file():
            raise InputError(
                f'{source.label}: its image {corrected.image_path} is missing; '
                'coo export --images writes pages with their images'
            )
        image = build_file_entry(corrected.image_path).to_source(decode_image).read()
        if corrected.page.size not in (None, image.shape[1::-1]):
            raise InputError(f'{source.label}: its width and height differ from those of {corrected.image_path}')
        page = corrected.page.select_regions(sorted({index for word in corrected.words for index in word}))
        quarter_turns = estimate_quarter_turns(recognition_backend, normalize_polarity(image), page.polygons)
        labels = [*zip(page.polygons, page.texts, strict=True), *zip(corrected.ignored_polygons, repeat(None))]
        instances = [
            to_instance(rotate_polygon(polygon, (image.shape[1], image.shape[0]), quarter_turns), text, text is None)
            for polygon, text in labels
        ]
        yield rotate_image(image, quarter_turns), instances, page.links


def _write_page(
    directory: Path, name: str, image: np.ndarray, instances: list[dict], links: Sequence
) -> dict[str, Any]:
    """Write `image` as `name` in `directory`, and return its `data_list` entry."""
    # The decoded pixels are stored, not the file, because the labels refer to the image after its EXIF rotation.
    write_atomically(directory / name, cv2.imencode('.png', to_gray(image))[1].tobytes())
    return {'img_path': name, 'height': image.shape[0], 'width': image.shape[1], 'instances': instances, 'links': links}


def _run_training_jobs(work_directory: Path, seconds: float) -> None:
    """Run the jobs in parallel processes, which is faster than parallelizing one small batch across cores."""
    core_count = count_usable_cores()
    process_count = min(core_count, len(TRAINING_JOBS))
    seconds_per_job, thread_count = seconds * process_count / len(TRAINING_JOBS), core_count // process_count
    with ProcessPoolExecutor(process_count, multiprocessing.get_context('spawn')) as pool:
        futures = [
            pool.submit(_train_model, job, work_directory, seconds_per_job, thread_count) for job in TRAINING_JOBS
        ]
        for future in futures:
            future.result()


def _train_model(job: TrainingJob, work_directory: Path, seconds: float, thread_count: int) -> None:
    """Write `<model_name>.safetensors`, `.onnx` and `.log` in `work_directory`, which holds data/corrected.

    This changes the process's working directory and thread counts, so it requires a process of its own.
    """
    os.chdir(work_directory)
    torch.set_num_threads(thread_count)
    cv2.setNumThreads(0)
    config = Config.fromfile(zoo.config_files()[job.config_name])
    config.work_dir, config.custom_hooks[-1].seconds = job.model_name, seconds
    config.env_cfg.mp_cfg.mp_start_method = 'spawn'  # this process's start method; mmengine warns if it changes
    if not torch.cuda.is_available() and has_bfloat16(torch.device('cpu')):
        config.optim_wrapper.type = 'AmpOptimWrapper'
    with Path(f'{job.model_name}.log').open('w') as log_file, redirect_stdout(log_file):
        runner = Runner.from_cfg(config)
        runner.train()
        pretrained_state = read_weights(zoo.get_pretrained_model(job.model_name).weights)
        averaged_state = average_state_dicts(pretrained_state, runner.model.cpu().state_dict())
        write_weights(averaged_state, weights_path := Path(f'{job.model_name}.safetensors'))
        onnx_export = export_model(job.model_name, weights_path)
    onnx_export.convert_weights_to_float16()
    onnx_export.write(Path(f'{job.model_name}.onnx'))


def average_state_dicts(pretrained_state: dict[str, Tensor], fine_tuned_state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return `fine_tuned_state` with each floating-point tensor averaged with that of `pretrained_state`."""
    # Fine-tuning on a few pages causes catastrophic forgetting, which weight averaging reduces.
    return {
        name: (tensor + pretrained_state[name]) / 2 if tensor.is_floating_point() else tensor
        for name, tensor in fine_tuned_state.items()
    }


def evaluate_pages(reader: ComicReader, pages: Sequence[LabeledPage]) -> PageCounts:
    """Return the end-to-end counts of `reader`, summed over `pages`."""
    return sum_page_counts([evaluate_page(page.effects, page.ignored, reader(page.path).to_json()) for page in pages])


def evaluate_selections(
    detector_path: Path, recognizer_path: Path, pages: Sequence[LabeledPage]
) -> dict[ModelSelection, PageCounts]:
    """Return the counts on `pages` of each combination of pretrained and fine-tuned models.

    `detector_path` and `recognizer_path` are the fine-tuned ONNX files.
    """
    # The models are evaluated in pairs, because the recognizer also rejects regions.
    counts = {}
    for use_detector, use_recognizer in product((False, True), repeat=2):
        reader = ComicReader(detector_path if use_detector else None, recognizer_path if use_recognizer else None)
        counts[ModelSelection(use_detector, use_recognizer)] = evaluate_pages(reader, pages)
    return counts


def select_best_models(counts: dict[ModelSelection, PageCounts]) -> ModelSelection:
    """Return the key of `counts` with the fewest word errors."""
    # A tie goes to the fine-tuned models, which also fit the training pages.
    return min(counts, key=lambda selection: (count_word_errors(counts[selection]), -sum(selection)))
