"""Loads the files of `nask export` and runs them on ONNX Runtime. docs/export.md specifies the format."""

import base64
import ctypes
import io
import json
import os
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from nask_core import zoo
from nask_core.errors import ModelError, summarize_error
from nask_core.runtime.executor import count_usable_cores, is_worker_thread

FORMAT_VERSION = 2
MAX_TABLE_BYTES = 2**28
SETTINGS_KEY = 'nask'
OPTIMIZED_PRODUCER = 'nask, optimized'  # the `producer_name` of a graph that gains nothing from further optimization
PRODUCER_PREFIX_BYTES = 32  # a serialized model starts with its IR version and that name
LOG_SEVERITY_FATAL = 4  # at lower levels, ONNX Runtime also prints each error that it raises

onnxruntime.disable_telemetry_events()  # Windows' TraceLogging provider ignores ORT_DISABLE_TELEMETRY


@cache
def _list_invalid_model_errors() -> tuple[type[Exception], ...]:
    """Return the exception types of invalid settings, and those of ONNX Runtime, which have no common base class."""
    members = vars(onnxruntime.capi.onnxruntime_pybind11_state).values()
    runtime_errors = (member for member in members if isinstance(member, type) and issubclass(member, Exception))
    return LookupError, RecursionError, TypeError, ValueError, zlib.error, *runtime_errors


def create_session_options(threads: int) -> onnxruntime.SessionOptions:
    """Return the options of a session that uses `threads` threads per call."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = LOG_SEVERITY_FATAL
    options.enable_mem_pattern = False  # it would cache an allocation plan for every input size
    options.enable_mem_reuse = False  # planning it is up to half of a session's start, and the arena reuses memory too
    options.add_session_config_entry('session.force_spinning_stop', '1')  # otherwise idle threads busy-wait
    return options


def _create_session(content: bytes | Path, threads: int) -> onnxruntime.InferenceSession:
    options = create_session_options(threads)
    with content.open('rb') if isinstance(content, Path) else io.BytesIO(content) as file:
        if OPTIMIZED_PRODUCER.encode() in file.read(PRODUCER_PREFIX_BYTES):
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(content, options, ['CPUExecutionProvider'], enable_fallback=False)


class OnnxGraph:
    """A thread-safe callable for the ONNX model `content` (bytes or a path), which uses `threads` threads per call."""

    def __init__(self, content: bytes | Path, threads: int) -> None:
        self._content, self._threads = content, threads
        self._sessions: dict[int, onnxruntime.InferenceSession] = {}  # by thread count
        _graphs.add(self)
        self.outputs = [output.name for output in self.session.get_outputs()]

    @property
    def session(self) -> onnxruntime.InferenceSession:
        """Return the session for the current thread, creating it on first use."""
        # Worker threads already saturate the cores, and run 1.5 times as fast with a single-threaded session.
        threads = 1 if is_worker_thread() else self._threads
        if threads not in self._sessions:
            self._sessions.setdefault(threads, _create_session(self._content, threads))
        return self._sessions[threads]

    def __call__(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Return the output tensors, by name, for the named `inputs`."""
        feed = {name: np.ascontiguousarray(value) for name, value in inputs.items()}
        return dict(zip(self.outputs, self.session.run(self.outputs, feed), strict=True))


_graphs: weakref.WeakSet[OnnxGraph] = weakref.WeakSet()


def _abandon_inherited_sessions() -> None:
    """Leak the sessions in a forked child, whose destructors would wait forever for the parent's threads."""
    for graph in _graphs:
        while graph._sessions:
            # Interpreter shutdown would release any reference that Python code holds.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(graph._sessions.popitem()[1]))


if hasattr(os, 'register_at_fork'):
    os.register_at_fork(after_in_child=_abandon_inherited_sessions)


class OnnxModel:
    """An exported file: its main graph, its settings, and the subgraphs and tables in its metadata.

    Args:
        model: A pretrained model's name or a file's path. None selects the default model of `task`.
        task: The task that the file must declare, such as `zoo.DETECTION`.
        threads: The thread count per call of a graph. The default is one per core.
    """

    def __init__(self, model: str | os.PathLike | None, task: str, threads: int | None = None) -> None:
        self.path: Path = zoo.resolve_onnx_path(model, task)
        self.threads = threads or count_usable_cores()
        with self.translate_errors():
            # A pretrained graph refers to the weights beside it. A user's file may be replaced while it is in use.
            is_pretrained = self.path.resolve().parent == zoo.ONNX_DIRECTORY.resolve()
            self.graph = OnnxGraph(self.path if is_pretrained else self.path.read_bytes(), self.threads)
            self.metadata: dict[str, str] = self.graph.session.get_modelmeta().custom_metadata_map
            self.settings: dict[str, Any] = json.loads(self.metadata[SETTINGS_KEY])
            if self.settings['version'] > FORMAT_VERSION:
                raise ModelError(f'{self.path} is from a later release of nask')
            if (declared_task := self.settings.get('task', zoo.DETECTION)) != task:
                raise ModelError(f'{self.path} is a model for {declared_task!s:.40}, expected one for {task}')

    def load_subgraph(self, name: str) -> OnnxGraph:
        """Return the graph that is stored under the metadata key `name`."""
        return OnnxGraph(base64.b64decode(self.metadata[name]), self.threads)

    def load_table(self, name: str) -> Any:
        """Return the JSON value that is stored under the metadata key `name`."""
        if self.settings['version'] == 1:  # format version 1 stores tables uncompressed
            return json.loads(self.metadata[name])
        return json.loads(zlib.decompressobj().decompress(base64.b64decode(self.metadata[name]), MAX_TABLE_BYTES))

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert the errors of a block that builds objects from the file's content into `ModelError`."""
        try:
            yield
        except ModelError:
            raise
        except OSError as error:
            raise ModelError(f'{self.path}: {summarize_error(error)}') from error
        except _list_invalid_model_errors() as error:
            raise ModelError(f'{self.path} is corrupt, or is not from nask export ({type(error).__name__})') from error
