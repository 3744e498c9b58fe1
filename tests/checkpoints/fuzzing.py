"""What must hold of `load` on any bytes. As a script, this fuzzes it with atheris.

    python tests/checkpoints/fuzzing.py CORPUS_FOLDER -max_total_time=600

The first byte of an input says where the rest goes. Checksums would hide most changes to a zip
file's records, so some inputs are one record of a sound archive.
"""

import collections
import gc
import io
import pickle
import sys
import tempfile
import zipfile
from pathlib import Path

import safetensors.numpy

import rushlight as rl
from rushlight._checkpoints import rebuilding, unpickling

REFUSALS = (pickle.UnpicklingError, RuntimeError, EOFError)
WHOLE, MAPPED, PICKLE, NAMES, SAFETENSORS = KINDS = range(5)


def examples():
    x = rl.arange(6.0).view(2, 3)
    noted = rl.nn.Parameter(rl.ones(2))
    noted.note = x.note = [1]
    return [
        [x[1:].t(), x.view(rl.int32), x[0].expand(4, 3), rl.ones(1, dtype=rl.complex64)],
        {"x": x, "p": noted, "meta": rl.empty(2, device="meta"), "max": x.max(0)},
        rl.nn.BatchNorm1d(2).state_dict(),
        [{1}, frozenset([(2,)]), b"a", bytearray(b"b"), 1j, collections.Counter("ab"), 2**70],
        [x.shape, x.device, x.dtype, x.layout, rl.torch_version.TorchVersion("1.0")],
    ]


def saved(obj, **options):
    rl.save(obj, file := io.BytesIO(), **options)
    return file.getvalue()


def records(contents):
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def archive_of(contents, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, data in contents.items():
            archive.writestr(f"archive/{name}", data)
    return file.getvalue()


STORAGES = {f"data/{key}": bytes(range(64)) for key in range(5)}
NAMED = records(saved([rl.ones(2, 3, names=("a", None)), rl.ones(1)]))


def seeds():
    for obj in examples():
        yield WHOLE, saved(obj, _use_new_zipfile_serialization=False)
        yield WHOLE, archive_of(records(saved(obj)), zipfile.ZIP_DEFLATED)
        yield MAPPED, saved(obj)
        for protocol in (2, 5):
            yield PICKLE, records(saved(obj, pickle_protocol=protocol))["data.pkl"]
    yield NAMES, NAMED["dim_names.json"]
    yield SAFETENSORS, safetensors.numpy.save({"a": rl.ones(2, 3).numpy()})


def load(kind, data, folder):
    if kind == PICKLE:
        data = archive_of({"data.pkl": data, **STORAGES})
    elif kind == NAMES:
        data = archive_of(NAMED | {"dim_names.json": data})
    if kind not in (MAPPED, SAFETENSORS):
        return rl.load(io.BytesIO(data))
    path = Path(folder, "x.pt" if kind == MAPPED else "x.safetensors")
    path.unlink(missing_ok=True)  # An earlier result may still map it.
    path.write_bytes(data)
    return rl.load(path, mmap=kind == MAPPED)


def tensors_in(obj):
    seen, waiting = set(), [obj]
    while waiting:
        if id(each := waiting.pop()) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, rl.Tensor):
            yield each
        elif isinstance(each, (list, tuple, dict, set, frozenset)):
            waiting += gc.get_referents(each)


def check(kind, data, folder):
    """A load gives a refusal, or tensors that lie within their storages and can be read."""
    try:
        obj = load(kind, data, folder)
    except REFUSALS as error:
        assert len(str(error)) < 5000 and not isinstance(error, RecursionError)
        return False
    for x in tensors_in(obj):
        layout = x._layout
        assert min((layout.offset, *layout.shape, *layout.strides)) >= 0
        last = layout.offset + sum((n - 1) * step for n, step in zip(layout.shape, layout.strides))
        assert not layout.numel or (last + 1) * x.itemsize <= x._storage.value.layout.nbytes
        if not x.is_meta and layout.numel < 1000 and max(layout.shape, default=0) < 1000:
            assert rl.clone(x).cpu().flatten().numel() == len(rl.flatten(x.data).tolist())
    return True


def main():
    import atheris

    corpus = Path(sys.argv[1])
    corpus.mkdir(exist_ok=True)
    for number, (kind, data) in enumerate(seeds()):
        (corpus / f"seed{number}").write_bytes(bytes([kind]) + data)
    watched = ("rushlight._checkpoints", "rushlight._ops.pickling", "pickle", "zipfile")
    for each in gc.get_objects():
        if type(each) is type(main) and str(each.__globals__.get("__name__")).startswith(watched):
            atheris.instrument_func(each)
    with tempfile.TemporaryDirectory() as folder:
        paths = (path.rpartition(".") for path in rebuilding.BY_NAME | unpickling._PLAIN_DATA)
        words = Path(folder, "words")
        words.write_text("".join(f'"c{module}\\x0a{name}\\x0a"\n' for module, _, name in paths))
        options = [f"-dict={words}", "-timeout=20", "-rss_limit_mb=1024", "-max_len=4096"]
        atheris.Setup(
            [*sys.argv, *options], lambda x: x and check(x[0] % len(KINDS), x[1:], folder)
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main()
