"""Write logs for TensorBoard, through its own package."""

from __future__ import annotations

import io
import os
import socket
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from rushlight._tensor.tensor import Tensor

try:
    from PIL import Image
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.plugins.hparams.summary_v2 import hparams_pb
    from tensorboard.plugins.text.summary_v2 import text_pb
    from tensorboard.summary.writer.event_file_writer import EventFileWriter
except ImportError as error:
    raise ImportError(f"{error}: install it with pip install 'rushlight[tensorboard]'") from error

__all__ = ["SummaryWriter"]

_GROWING = 1e-12 * 1.1 ** np.arange(774)  # Each bin is a tenth wider than the last, up to 1e20.
_EDGES = np.concatenate([-_GROWING[::-1], [0], _GROWING])
_ROW = 8  # Images in a row of a grid.
_UNSUPPORTED = ("audio", "embedding", "figure", "graph", "mesh", "pr_curve", "video")


def _array(value: Any) -> np.ndarray:
    if isinstance(value, Tensor):
        return (value.double() if value.is_floating_point() else value).numpy(force=True)
    return np.asarray(value)


class SummaryWriter:
    """Writes events into ``log_dir``, which is a new folder under ``runs`` by default."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        name = f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        self.log_dir = os.fspath(log_dir or os.path.join("runs", name))
        self._options = max_queue, flush_secs, filename_suffix
        self._writers: dict[str, Any] = {}
        writer = self._writer("")
        if purge_step is not None:
            writer.add_event(Event(step=purge_step, file_version="brain.Event:2"))
            writer.add_event(
                Event(step=purge_step, session_log=SessionLog(status=SessionLog.START))
            )

    def _writer(self, run: str) -> Any:
        if run not in self._writers:
            self._writers[run] = EventFileWriter(os.path.join(self.log_dir, run), *self._options)
        return self._writers[run]

    def _add(self, summary: Any, step: Any, walltime: float | None, run: str = "") -> None:
        when = time.time() if walltime is None else walltime
        self._writer(run).add_event(Event(summary=summary, step=int(step or 0), wall_time=when))

    def get_logdir(self) -> str:
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        new_style: bool = False,
    ) -> None:
        self._add(_scalar(tag, scalar_value), global_step, walltime)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Draw several curves in one chart. Each is a run of its own."""
        for tag, value in tag_scalar_dict.items():
            self._add(
                _scalar(main_tag, value),
                global_step,
                walltime,
                f"{main_tag.replace('/', '_')}_{tag}",
            )

    def add_text(
        self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None
    ) -> None:
        self._add(text_pb(f"{tag}/text_summary", text_string), global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Any = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
    ) -> None:
        values = _array(values).astype(np.float64).ravel()
        counts, edges = np.histogram(
            values, _EDGES if isinstance(bins, str) and bins == "tensorflow" else bins
        )
        if not (used := counts.nonzero()[0]).size:
            raise ValueError(f"add_histogram: {tag} has no finite values within the bins")
        first, end = used[0], used[-1] + 1
        # Only right edges are stored, so an empty bin gives the first one its left edge.
        histogram = {"bucket_limit": edges[first : end + 1], "bucket": [0, *counts[first:end]]}
        histogram |= {"min": values.min(), "max": values.max(), "num": values.size}
        histogram |= {"sum": values.sum(), "sum_squares": values @ values}
        self._add(Summary(value=[{"tag": tag, "histo": histogram}]), global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Elements are bytes, or go from 0 to 1. A batch is laid out as a grid."""
        pixels = _grid(_array(img_tensor), dataformats.upper())
        if pixels.dtype != np.uint8:
            pixels = (pixels * 255).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(encoded := io.BytesIO(), "PNG")
        image = dict(
            zip(("height", "width", "colorspace"), pixels.shape),
            encoded_image_string=encoded.getvalue(),
        )
        self._add(Summary(value=[{"tag": tag, "image": image}]), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        *,
        run_name: str | None = None,
        global_step: Any = None,
    ) -> None:
        """Write a run with these settings and results."""
        run = run_name or str(time.time())
        given = {name: x.item() if isinstance(x, Tensor) else x for name, x in hparam_dict.items()}
        self._add(
            hparams_pb({name: x for name, x in given.items() if x is not None}),
            global_step,
            None,
            run,
        )
        for tag, value in metric_dict.items():
            self._add(_scalar(tag, value), global_step, None, run)
        self._writers.pop(run).close()

    def __getattr__(self, name: str) -> Any:
        if name.removeprefix("add_") in _UNSUPPORTED:
            raise NotImplementedError(f"SummaryWriter.{name} is not supported by rushlight")
        raise AttributeError(f"SummaryWriter has no attribute {name!r}")

    def flush(self) -> None:
        for each in self._writers.values():
            each.flush()

    def close(self) -> None:
        while self._writers:
            self._writers.popitem()[1].close()

    def __enter__(self) -> SummaryWriter:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _scalar(tag: str, value: Any) -> Any:
    return Summary(value=[{"tag": tag, "simple_value": float(_array(value).item())}])


def _grid(array: np.ndarray, dims: str) -> np.ndarray:
    """Return one image, as height, width and colour."""
    if len(dims) != array.ndim or not {"H", "W"} <= set(dims) <= set("NHWC"):
        raise ValueError(f"add_image: sizes {list(array.shape)} are not laid out as {dims!r}")
    missing = [each for each in "NHWC" if each not in dims]
    images = array.reshape(*array.shape, *[1] * len(missing)).transpose(
        [[*dims, *missing].index(x) for x in "NHWC"]
    )
    images = images.repeat(3, -1) if images.shape[-1] == 1 else images
    row = min(len(images), _ROW)
    images = np.concatenate([images, np.zeros_like(images[: -len(images) % row])])
    return np.vstack([np.hstack(list(images[at : at + row])) for at in range(0, len(images), row)])
