"""TensorBoard's own reader reads the logs back."""

import io

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

import rushlight as rl
from rushlight.utils.tensorboard import SummaryWriter


def read(folder):
    return EventAccumulator(str(folder)).Reload()


def test_each_kind_of_summary(tmp_path):
    pixels = rl.arange(18, dtype=rl.uint8).view(3, 2, 3)
    with SummaryWriter(tmp_path) as writer:
        for step in range(3):
            writer.add_scalar("train/loss", rl.ones(5000, requires_grad=True).sum() * step, step)
        writer.add_scalars("pair", {"a": 1.5, "b": np.float32(2)}, rl.tensor(4))
        writer.add_text("note", "<b>é</b>", 1)
        writer.add_histogram("weights", rl.tensor([-1.0, 0, 2, 2], dtype=rl.bfloat16), 1)
        writer.add_image("one", pixels)
        writer.add_images("grid", rl.ones(9, 1, 2, 3))
        writer.add_hparams({"lr": 0.5, "name": "adam"}, {"score": rl.tensor(3)}, run_name="trial")
        with pytest.raises(NotImplementedError, match="add_graph"):
            writer.add_graph(None)
    log = read(tmp_path)
    assert [(x.step, x.value) for x in log.Scalars("train/loss")] == [(0, 0), (1, 5000), (2, 10000)]
    assert [(x.step, x.value) for x in read(tmp_path / "pair_b").Scalars("pair")] == [(4, 2)]
    assert log.Tensors("note/text_summary")[0].tensor_proto.string_val == ["<b>é</b>".encode()]
    found = log.Histograms("weights")[0].histogram_value
    assert (found.min, found.max, found.num, found.sum, found.sum_squares) == (-1, 2, 4, 3, 9)
    assert [x for x in found.bucket if x] == [1, 1, 2] and found.bucket_limit[-1] == pytest.approx(
        2.1, abs=0.1
    )
    one, grid = (
        np.array(Image.open(io.BytesIO(log.Images(x)[0].encoded_image_string)))
        for x in ("one", "grid")
    )
    assert one.tolist() == pixels.permute(1, 2, 0).tolist()
    assert grid.shape == (4, 24, 3) and (grid == 255).sum() == 9 * 18
    trial = read(tmp_path / "trial")
    (stored,) = trial.PluginTagToContent("hparams").values()
    settings = metadata.parse_session_start_info_plugin_data(stored).hparams
    assert (settings["lr"].number_value, settings["name"].string_value) == (0.5, "adam")
    assert trial.Scalars("score")[0].value == 3


def test_a_resumed_run_hides_the_steps_that_it_repeats(tmp_path):
    for suffix, (purge_step, steps) in enumerate([(None, range(4)), (2, range(2, 3))]):
        with SummaryWriter(tmp_path, purge_step=purge_step, filename_suffix=str(suffix)) as writer:
            for step in steps:
                writer.add_scalar("run", suffix, step)
    assert [each.value for each in read(tmp_path).Scalars("run")] == [0, 0, 1]
