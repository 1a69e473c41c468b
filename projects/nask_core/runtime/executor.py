"""The loop over a run's sources: read, predict, write, and report failures and progress."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from nask_core.errors import InputError
from nask_core.io.atomic_write import translate_write_errors
from nask_core.io.memory_errors import InsufficientMemoryError, translate_memory_errors
from nask_core.io.sources import Source
from nask_core.runtime.cores import count_available_cores
from nask_core.runtime.progress import track_progress

WORKER_THREAD_PREFIX = 'nask-worker'
MAX_WORKERS = 8  # further threads wait for the GIL, and each holds an image in memory


class Outcome(NamedTuple):
    """The state of one source in a run."""

    source: Source
    content: Any  # the loaded data, such as a BGR image; None if reading failed or memory ran out
    result: Any  # an `InputError` if any step failed


Outcomes = Generator[Outcome, None, None]
PredictFunction = Callable[[list[Outcome]], Iterable[Any]]
WriteFunction = Callable[[Outcome], Any]


def count_usable_cores() -> int:
    """Return the number of cores available to this process, at most `MAX_WORKERS`."""
    return min(count_available_cores(), MAX_WORKERS)


def is_worker_thread() -> bool:
    """Return whether the current thread is one of several that process sources concurrently."""
    return threading.current_thread().name.startswith(WORKER_THREAD_PREFIX)


def process_sources(
    sources: Iterable[Source],
    predict: PredictFunction,
    write: WriteFunction | None = None,
    batch_size: int = 1,
    workers: int = 1,
    progress_label: str | None = None,
) -> Outcomes:
    """Yield the outcome of each source in order, in bounded memory. A failed source does not stop the others.

    Args:
        sources: The inputs. Only a sequence is processed concurrently.
        predict: Maps a batch of loaded outcomes to a result or an `InputError` for each.
        write: Called with each successful outcome. Its return value replaces the result.
        batch_size: The maximum number of sources per call of `predict`.
        workers: The number of threads.
        progress_label: The text of the progress bar, or None for no bar.
    """

    process_batch = partial(_process_batch, predict, write)
    # An iterator is not prefetched, because the frames of a video may all use the same buffer.
    source_count = len(sources) if isinstance(sources, Sequence) else None
    source_iterator = iter(sources)
    batches = iter(lambda: list(islice(source_iterator, batch_size)), [])
    if workers > 1 and (source_count or 0) > batch_size:
        processed_batches = _process_in_threads(process_batch, batches, workers)
    else:
        processed_batches = (process_batch(batch) for batch in batches)
    try:
        outcomes = chain.from_iterable(processed_batches)
        yield from track_progress(outcomes, progress_label, source_count) if progress_label else outcomes
    finally:
        processed_batches.close()


def _process_batch(predict: PredictFunction, write: WriteFunction | None, batch: list[Source]) -> list[Outcome]:
    outcomes = [_read_source(source) for source in batch]
    loaded_indices = [index for index, outcome in enumerate(outcomes) if outcome.result is None]
    results = _predict_batch(predict, [outcomes[index] for index in loaded_indices]) if loaded_indices else ()
    for index, result in zip(loaded_indices, results, strict=True):
        outcomes[index] = _write_outcome(outcomes[index]._replace(result=result), write)
    return [outcome._replace(content=None) if _is_out_of_memory(outcome) else outcome for outcome in outcomes]


def _is_out_of_memory(outcome: Outcome) -> bool:
    return isinstance(outcome.result, InsufficientMemoryError)


def _predict_batch(predict: PredictFunction, batch: list[Outcome]) -> list[Any]:
    """Return the results of `predict` for `batch`. If it runs out of memory, predict each source separately."""
    try:
        with translate_memory_errors(batch[0].source.label):
            return list(predict(batch))
    except InsufficientMemoryError as error:
        if len(batch) == 1:
            return [error]
    return [result for outcome in batch for result in _predict_batch(predict, [outcome])]


def _read_source(source: Source) -> Outcome:
    try:
        return Outcome(source, source.read(), None)
    except InputError as error:
        return Outcome(source, None, error)


def _write_outcome(outcome: Outcome, write: WriteFunction | None) -> Outcome:
    if write is None or isinstance(outcome.result, InputError):
        return outcome
    try:
        with translate_memory_errors(outcome.source.label), translate_write_errors(outcome.source.label):
            return outcome._replace(result=write(outcome))
    except InputError as error:
        return outcome._replace(result=error)


def _process_in_threads(
    process_batch: Callable[[list[Source]], list[Outcome]], batches: Iterator[list[Source]], workers: int
) -> Generator[list[Outcome], None, None]:
    """Yield `process_batch(batch)` for each of `batches` in order, with at most `2 * workers` calls pending."""
    # Threads suffice, because ONNX Runtime, OpenCV and Pillow release the GIL.
    pool = ThreadPoolExecutor(workers, WORKER_THREAD_PREFIX)

    def retry_alone(outcome: Outcome) -> Outcome:
        wait(pending)  # the other sources may have held the memory
        return pool.submit(process_batch, [outcome.source]).result()[0]

    try:
        pending: deque[Future] = deque(pool.submit(process_batch, batch) for batch in islice(batches, 2 * workers))
        while pending:
            yield [
                retry_alone(outcome) if _is_out_of_memory(outcome) else outcome
                for outcome in pending.popleft().result()
            ]
            pending.extend(pool.submit(process_batch, batch) for batch in islice(batches, 1))
    finally:
        pool.shutdown(cancel_futures=True)


def process_single_source(sources: Iterable[Source], process: Callable[[list[Source]], Outcomes]) -> Any:
    """Return the result of `process` for the only item of `sources`. Raise if it fails, or if there are more."""
    source, *other_sources = sources
    if other_sources:
        raise InputError(f'{source.label} is one of {1 + len(other_sources)} in its input; use stream() for several')
    (outcome,) = process([source])
    if isinstance(outcome.result, InputError):
        raise outcome.result
    return outcome.result


def log_failures(outcomes: Outcomes, logger: logging.Logger) -> Outcomes:
    """Yield `outcomes`, then log each failure to `logger`, or raise the first if all of them failed."""
    errors, outcome_count = [], 0
    for outcome in outcomes:
        outcome_count += 1
        errors += [outcome.result] * isinstance(outcome.result, InputError)
        yield outcome
    if errors and len(errors) == outcome_count:
        raise errors[0]
    for error in errors:
        logger.error(error)
