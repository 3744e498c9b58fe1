"""Other people's libraries, as they are published, under the launcher."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

PROGRAMS = Path(__file__).with_name("programs")
APART = Path(sys.prefix, "apart")  # PyTorch's own process must not see torchvision.


def run(*arguments, launcher=("-m", "rushlight", "run"), path=""):
    settings = os.environ | {"HF_HUB_OFFLINE": "1", "MPLBACKEND": "agg", "PYTHONPATH": str(path)}
    command = [sys.executable, *launcher, *map(str, arguments)]
    done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


@pytest.fixture
def check(tmp_path):
    def run_source(source):
        (tmp_path / "program.py").write_text(
            f"import pytest, torch\n{textwrap.dedent(source)}\nprint('ends')"
        )
        assert run(tmp_path / "program.py").endswith("ends\n")

    return run_source


@pytest.fixture
def torchvision():
    if not (APART / "torchvision").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("scripts/test installs torchvision")
    return APART


@pytest.mark.slow
def test_transformers_models_load_generate_train_and_save_as_on_pytorch(tmp_path, torchvision):
    run(PROGRAMS / "models.py", tmp_path, "make", launcher=())
    run(PROGRAMS / "models.py", tmp_path, path=torchvision)
    ours, theirs = (np.load(tmp_path / f"{each}.npz") for each in ("rushlight", "torch"))
    assert list(ours) == list(theirs) and len(ours) == 26
    for name, expected in theirs.items():
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(ours[name], expected, 1e-4, 1e-4, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(ours[name], expected, name, strict=True)
    saved = (
        load_file(tmp_path / each / "llama/model.safetensors") for each in ("rushlight", "torch")
    )
    torch.testing.assert_close(*saved)


@pytest.mark.slow
def test_torchvision_works_without_its_extension(tmp_path, torchvision):
    assert run(PROGRAMS / "vision.py", tmp_path, path=torchvision) == "all holds\n"


def test_torch_is_found(check):
    check("""
        import importlib.metadata, importlib.util
        assert importlib.util.find_spec("torch") and importlib.util.find_spec("torch.nn")
        assert importlib.metadata.version("torch") == torch.__version__ == "2.13.0"
        assert "torch" in importlib.metadata.packages_distributions()["torch"]
        assert importlib.metadata.distribution("torch").requires is None
    """)


def test_what_is_lacking_imports_and_raises_when_it_is_used(check):
    check("""
        import torch.fx.experimental.symbolic_shapes, torch.onnx
        from torch.distributed.fsdp import FullyShardedDataParallel

        class Tracer(torch.fx.Tracer):
            pass

        @torch.library.custom_op("mine::double", mutates_args=())
        def double(x):
            return 2 * x

        torch._dynamo.config.suppress_errors = torch._inductor.config.max_autotune = True
        assert torch.fx.wrap(len) is len and not isinstance(3, FullyShardedDataParallel)
        uses = {
            "torch.onnx.export": lambda: torch.onnx.export(None),
            "torch.fx.Tracer": Tracer,
            "mine.double": lambda: double(torch.ones(1)),
            "torch.hub.load": lambda: torch.hub.load("a/b", "c"),
            "torch.ops.aten.add.Tensor": lambda: torch.ops.aten.add.Tensor(1, 2),
            "torch.vmap": lambda: torch.vmap(len),
        }
        for name, use in uses.items():
            with pytest.raises(NotImplementedError, match=f"{name} is not supported"):
                use()
        with pytest.raises(OSError, match="libtorch"):
            torch.ops.load_library("_C.so")
        with pytest.raises(AssertionError, match="too small"):
            torch._assert(torch.ones(1) > 2, "too small")
    """)


def test_a_package_that_links_libtorch_is_refused_by_name(check, tmp_path):
    (tmp_path / "fastthing").mkdir()
    (tmp_path / "fastthing/__init__.py").write_text("from fastthing import _C")
    (tmp_path / "fastthing/_C.so").write_bytes(b"\x7fELF\0libc10.so\0libtorch_cpu.so\0")
    check("""
        with pytest.raises(ImportError, match="fastthing needs libtorch for fastthing._C"):
            import fastthing
    """)


def test_trees_of_containers(check):
    check("""
        import collections
        from torch.utils import _pytree
        Pair = collections.namedtuple("Pair", "a b")
        tree = {"x": [1, Pair(2, (3,))], "y": collections.OrderedDict(z="text")}
        leaves, spec = _pytree.tree_flatten(tree)
        assert leaves == [1, 2, 3, "text"]
        assert repr(_pytree.tree_unflatten(leaves, spec)) == repr(tree)
        assert _pytree.tree_map(lambda a, b: a + b, tree, tree)["x"] == [2, (4, (6,))]
        assert _pytree.tree_map_only(str, len, tree)["y"] == {"z": 4}
        with pytest.raises(ValueError, match="3 leaves for 4"):
            _pytree.tree_unflatten(leaves[1:], spec)
    """)


@pytest.mark.slow
def test_einops_matplotlib_pandas_and_scikit_learn_take_tensors(check):
    check("""
        import einops, io, pandas
        from einops.layers.torch import Rearrange
        from matplotlib import pyplot
        from sklearn import linear_model, metrics, model_selection

        x = torch.arange(12.0).view(3, 4).requires_grad_()
        einops.reduce(einops.repeat(x, "a b -> a (b k)", k=2), "a b -> a", "sum").sum().backward()
        assert x.grad.unique().tolist() == [2] and Rearrange("a b -> b a")(x).equal(x.T)
        assert einops.einsum(x, x, "a b, c b -> a c").equal(x @ x.T)
        x = x.detach()
        assert pyplot.plot(x[0], x[1])[0].get_ydata().tolist() == [4, 5, 6, 7]
        assert pyplot.imshow(x).get_array().tolist() == x.tolist()
        assert pyplot.hist(x[0])[0].sum() == 4
        pyplot.savefig(io.BytesIO())
        assert pandas.DataFrame(x).values.tolist() == x.tolist() and pandas.Series(x[1]).sum() == 22
        assert pandas.DataFrame({"a": x[0]})["a"].tolist() == [0, 1, 2, 3]
        assert metrics.accuracy_score(x[0].long(), torch.tensor([0, 1, 0, 0])) == 0.5
        fitted = linear_model.LinearRegression().fit(x, x[:, 0] * 2)
        assert fitted.predict(x) == pytest.approx([0, 8, 16], abs=1e-4)
        assert len(model_selection.train_test_split(x, test_size=1)[0]) == 2
    """)
