"""``safetensors.torch`` on rushlight, which needs the alias and so a process of its own."""

import textwrap

import pytest
import safetensors.torch
import torch
from support import run_python

PRELUDE = """
import rushlight
rushlight.compat.install()
import safetensors, safetensors.torch as st, torch

def is_lazy(weight):
    with torch.lazy.mode("compiled"):
        return (weight * 2)._storage.value.data is None
"""
DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64"


def under_alias(source, **names):
    given = "".join(f"{name} = {str(value)!r}\n" for name, value in names.items())
    return run_python(PRELUDE + given + textwrap.dedent(source)).splitlines()


@pytest.mark.usefixtures("every_mode")
def test_every_dtype_crosses_both_ways(tmp_path):
    tensors = {x: torch.arange(6).view(2, 3).to(getattr(torch, x)) for x in DTYPES.split()}
    tensors |= {"scalar": torch.tensor(2.5), "none": torch.ones(0, 2)}
    safetensors.torch.save_file(tensors, tmp_path / "in.safetensors")
    source = """
        first = st.load_file(folder + "/in.safetensors")
        again = st.load(st.save(first))
        with safetensors.safe_open(folder + "/in.safetensors", framework="pt") as file:
            print(file.get_slice("bfloat16")[1:, :2], file.get_tensor("int8")[0])
            file.get_tensor("int8").zero_()
            print(file.get_slice("int8")[0], is_lazy(file.get_tensor("float32")))
        print(all(map(is_lazy, [first["float32"], again["bfloat16"]])))
        st.save_file({name: x * x for name, x in again.items()}, folder + "/out.safetensors")
    """
    assert under_alias(source, folder=tmp_path) == [
        "tensor([[3., 4.]], dtype=torch.bfloat16) tensor([0, 1, 2], dtype=torch.int8)",
        "tensor([0, 1, 2], dtype=torch.int8) True",
        "True",
    ]
    squares = safetensors.torch.load_file(tmp_path / "out.safetensors")
    torch.testing.assert_close(squares, {name: x * x for name, x in tensors.items()})


def test_tied_weights_are_found_and_the_model_stays_lazy(tmp_path):
    source = """
        def build():
            model = torch.nn.Sequential(*(torch.nn.Linear(99, 99) for _ in range(3)))
            model[1].weight = model[0].weight
            model[2].weight.data = model[0].weight.data.clone()  # Equal, but not tied.
            return model

        first, second = build(), build()
        try:
            st.save_file(first.state_dict(), path)
        except RuntimeError as error:
            print("share memory" in str(error))
        st.save_model(first, path)
        print(sorted(st.load_file(path)))
        st.load_model(second, path)
        open(path, "wb").close()
        print(all(map(torch.equal, first.parameters(), second.parameters())))
        print(all(map(is_lazy, [*first.parameters(), *second.parameters()])))
    """
    assert under_alias(source, path=tmp_path / "x.safetensors") == [
        "True",
        "['0.bias', '0.weight', '1.bias', '2.bias', '2.weight']",
        "True",
        "True",
    ]


def test_assigned_weights_train_without_fallbacks_and_leave_the_file_alone(tmp_path):
    theirs, path = torch.nn.Linear(99, 99), tmp_path / "x.safetensors"
    safetensors.torch.save_model(theirs, path)
    before = path.read_bytes()
    source = """
        with torch.device("meta"):
            model = torch.nn.Linear(99, 99)
        model.load_state_dict(st.load_file(path), assign=True)
        optimizer = torch.optim.SGD(model.parameters(), 0.5)
        with torch.lazy.mode("compiled"):
            for _ in range(2):
                model(torch.ones(99)).sum().backward()
                optimizer.step()
        print([name for name in torch.lazy.metrics.counter_names() if "aten" in name])
        torch.save(model.state_dict(), path + ".pt")
    """
    assert under_alias(source, path=path) == ["[]"]
    wanted = {name: x - 1.5 for name, x in theirs.state_dict().items()}
    torch.testing.assert_close(dict(torch.load(f"{path}.pt")), wanted)
    assert path.read_bytes() == before


def test_a_dtype_that_is_lacking_is_named(tmp_path):
    safetensors.torch.save_file({"x": torch.zeros(2, dtype=torch.uint16)}, tmp_path / "x")
    source = """
        try:
            st.load_file(path)
        except NotImplementedError as error:
            print(error)
    """
    assert "uint16 is not supported" in under_alias(source, path=tmp_path / "x")[0]


def test_a_downloaded_models_weights_load(tmp_path):
    from huggingface_hub import errors, hf_hub_download

    try:
        path = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    except errors.LocalEntryNotFoundError:
        pytest.skip("the model is not cached, and the hub cannot be reached")
    weights = safetensors.torch.load_file(path)
    torch.save(weights, tmp_path / "theirs.bin")
    source = """
        weights = st.load_file(path)
        for other in (torch.load(path), torch.load(folder + "/theirs.bin", mmap=True)):
            assert other.keys() == weights.keys()
            assert all(torch.equal(other[name], x) for name, x in weights.items())
        rows = weights["embeddings.word_embeddings.weight"][2000:2016]
        dense = weights["encoder.layer.0.intermediate.dense.weight"]
        torch.save([weights, (rows @ dense.T).tanh()], folder + "/ours.pt")
    """
    under_alias(source, path=path, folder=tmp_path)
    loaded, result = torch.load(tmp_path / "ours.pt")
    torch.testing.assert_close(loaded, weights, rtol=0, atol=0)
    rows = weights["embeddings.word_embeddings.weight"][2000:2016]
    dense = weights["encoder.layer.0.intermediate.dense.weight"]
    torch.testing.assert_close(result, (rows @ dense.T).tanh())
