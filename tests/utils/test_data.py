import collections
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch

import rushlight as rl
from rushlight.utils import data

FORK = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
Pair = collections.namedtuple("Pair", "left right")


def plain(obj):
    if isinstance(obj, (rl.Tensor, torch.Tensor)):
        return str(obj.dtype), obj.tolist()
    if isinstance(obj, dict):
        return type(obj), plain(list(obj.items()))
    return (type(obj), list(map(plain, obj))) if isinstance(obj, (list, tuple)) else obj


def assert_as_pytorch(program):
    def outcome(lib):
        lib.manual_seed(5)
        return plain(program(lib, lib.utils.data)), lib.randint(1000, (3,)).tolist()

    assert outcome(rl) == outcome(torch)


class Calls(data.Dataset):
    def __init__(self, function, length=8):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


@pytest.mark.parametrize("workers", [{}, FORK, FORK | {"persistent_workers": True}])
@pytest.mark.parametrize(
    "options", [{"batch_size": 3}, {"batch_size": 4, "drop_last": True}, {"batch_size": None}]
)
def test_shuffled_epochs_are_pytorchs(workers, options):
    def program(lib, module):
        dataset = module.TensorDataset(lib.arange(20.0).view(10, 2), lib.arange(10))
        loader = module.DataLoader(dataset, shuffle=True, **options, **workers)
        return len(loader), list(loader), list(loader)

    assert_as_pytorch(program)


@pytest.mark.parametrize("own_generator", [False, True])
def test_samplers_and_splits_are_pytorchs(own_generator):
    def program(lib, module):
        seeded = {"generator": lib.Generator().manual_seed(1)} if own_generator else {}
        samplers = [
            module.RandomSampler(range(7), **seeded),
            module.RandomSampler(range(7), num_samples=17, **seeded),
            module.RandomSampler(range(7), True, 64, **seeded),
            module.RandomSampler(range(7), True, 70, **seeded),
            module.SubsetRandomSampler([4, 8, 9, 11], **seeded),
            module.WeightedRandomSampler([1, 0, 5, 2], 20, **seeded),
            module.WeightedRandomSampler([1, 3, 5, 2], 3, False, **seeded),
            module.BatchSampler(module.SequentialSampler(range(7)), 3, False),
            *module.random_split(range(11), [0.5, 0.3, 0.2], **seeded),
            *module.random_split(module.ConcatDataset([range(3), [], "abc"]), [2, 4], **seeded),
        ]
        return [(len(each), list(each)) for each in samplers]

    assert_as_pytorch(program)


def test_samplers_stream():
    assert next(iter(data.BatchSampler(data.SequentialSampler(range(10**15)), 2, False))) == [0, 1]
    assert next(iter(data.RandomSampler(range(5), True, 10**15))) in range(5)
    assert next(iter(data.RandomSampler(range(5), False, 10**10))) in range(5)
    assert next(iter(data.WeightedRandomSampler([0, 0, 1], 10**10))) == 2


def test_weighted_draws_are_the_same_when_made_in_pieces(monkeypatch):
    monkeypatch.setattr(data.sampler, "_MOST_HELD", 10)
    assert_as_pytorch(lambda lib, module: list(module.WeightedRandomSampler([1, 5, 2], 70_000)))


def test_stacked_datasets_are_pytorchs():
    def program(lib, module):
        parts = range(5), module.Subset(lib.arange(9), [8, 6, 4, 2, 0])
        stacks = module.StackDataset(*parts), module.StackDataset(x=parts[0], y=parts[1])
        return [(len(each), each[1], list(module.DataLoader(each, 2))) for each in stacks]

    assert_as_pytorch(program)
    with pytest.raises(ValueError, match="differ in length"):
        data.StackDataset([1], [1, 2])


def test_a_program_can_teach_collation_its_own_types(monkeypatch):
    def program(lib, module):
        functions = module._utils.collate.default_collate_fn_map
        monkeypatch.setitem(functions, type(None), lambda batch, *, collate_fn_map: len(batch))
        return module.default_collate([{"a": None, "b": 1}, {"a": None, "b": 2}])

    assert_as_pytorch(program)


def test_a_death_is_noticed_while_the_workers_child_holds_its_pipes():
    reader, writer = os.pipe()

    def die(index):
        if not os.fork():
            os.close(writer)
            os.read(reader, 1)  # Until the test ends.
        os._exit(7)

    try:
        with pytest.raises(RuntimeError, match="exit code 7"):
            next(iter(data.DataLoader(Calls(die), **FORK)))
    finally:
        os.close(writer)
        os.close(reader)


@pytest.mark.usefixtures("every_mode")
def test_collation_is_pytorchs():
    def program(lib, module):
        def sample(i):
            numbers = [i, i / 2, i > 0, np.float32(i), np.int16(i), np.float64(i), np.bool_(i)]
            arrays = Pair(np.full((2, 3), i, np.uint8).T, np.array(i))
            fields = {"numbers": numbers, "arrays": arrays, "text": (str(i), b"x"), "name": "n"}
            return collections.OrderedDict(fields, tensor=lib.ones(2) * i)

        return module.default_collate([sample(0), sample(1)]), module.default_convert(sample(1))

    assert_as_pytorch(program)


@pytest.mark.parametrize(
    ("batch", "error"),
    [
        ([[1], [1, 2]], RuntimeError),
        ([np.ones(1), np.ones(2)], RuntimeError),
        ([None], TypeError),
        ([np.array(["a"])], TypeError),
    ],
)
def test_what_cannot_be_batched_raises(batch, error):
    with pytest.raises(error, match=r"equal size|cannot batch"):
        data.default_collate(batch)


@pytest.mark.parametrize("workers", [{}, FORK, FORK | {"persistent_workers": True}])
@pytest.mark.parametrize("options", [{}, {"drop_last": True}, {"batch_size": None}])
def test_streams_of_unequal_length_interleave_as_in_pytorch(workers, options):
    def program(lib, module):
        class Stream(module.IterableDataset):
            def __iter__(self):
                info = module.get_worker_info()
                self.left = 3 + 8 * info.id if info else 5
                return self

            def __next__(self):
                self.left -= 1
                if self.left < 0:
                    raise StopIteration
                return self.left

        loader = module.DataLoader(Stream(), **{"batch_size": 2, **options}, **workers)
        return list(loader), list(loader)

    assert_as_pytorch(program)


def test_workers_are_seeded_and_set_up_as_in_pytorch():
    def program(lib, module):
        def sample(index):
            info = module.get_worker_info()
            draws = lib.rand(1), random.random(), np.random.rand()
            return (
                info.id,
                info.num_workers,
                info.seed,
                info.dataset.tag,
                lib.get_num_threads(),
                draws,
            )

        def initialize(id):
            module.get_worker_info().dataset.tag = f"worker {id}"

        return list(module.DataLoader(Calls(sample), 2, worker_init_fn=initialize, **FORK))

    assert_as_pytorch(program)
    assert data.get_worker_info() is None


def test_a_subclass_of_subset_is_not_bypassed():
    class Doubled(data.Subset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

    assert next(iter(data.DataLoader(Doubled(range(9), [3, 4]), 2))).tolist() == [6, 8]


def test_a_row_crosses_processes_without_the_rest_of_its_storage():
    rows = rl.arange(4000).view(4, 1000)
    loaded = list(data.DataLoader(rows, batch_size=None, **FORK))
    assert [row.tolist() for row in loaded] == rows.tolist()
    assert {row._storage.value.layout.numel for row in loaded} == {1000}


def test_large_requests_and_replies_do_not_block_each_other():
    loader = data.DataLoader(range(600_000), batch_size=100_000, collate_fn=sorted, **FORK)
    assert [batch[-1] for batch in loader] == list(range(99_999, 600_000, 100_000))


class Awkward(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def fail(error):
    raise error


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: fail(KeyError("label")), KeyError, r"(?s)label.*worker process 1.*in fail"),
        (lambda: fail(Awkward(1, 2)), RuntimeError, "Awkward: 1 and 2"),
        (lambda: fail(StopIteration()), RuntimeError, "StopIteration"),
        (threading.Lock, TypeError, "cannot pickle"),
    ],
)
def test_an_exception_arrives_in_its_turn_and_later_batches_follow(action, error, message):
    batches = iter(data.DataLoader(Calls(lambda i: action() if i == 1 else i), None, **FORK))
    assert next(batches) == 0
    with pytest.raises(error, match=message):
        next(batches)
    assert list(batches) == [2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("action", "options", "message"),
    [
        (lambda: os._exit(3), {}, "exit code 3"),
        (sys.exit, {}, "exit code 0"),
        (lambda: signal.raise_signal(signal.SIGKILL), {}, "killed by signal 9"),
        (lambda: threading.Event().wait(), {"timeout": 0.2}, "timed out"),
        (int, {"worker_init_fn": lambda id: fail(RuntimeError("no setup"))}, "no setup"),
    ],
)
def test_a_failed_worker_is_an_error_and_none_is_left(action, options, message):
    batches = iter(data.DataLoader(Calls(lambda i: action()), **FORK | options))
    with pytest.raises(RuntimeError, match=message):
        next(batches)
    assert not multiprocessing.active_children()
    with pytest.raises(RuntimeError, match="failed"):
        next(batches)


def test_workers_end_with_the_epoch_or_when_dropped():
    batches = iter(data.DataLoader(range(8), **FORK))
    assert len(list(batches)) == 8 and not multiprocessing.active_children()
    batches = iter(data.DataLoader(range(8), **FORK))
    workers = multiprocessing.active_children()
    del batches
    assert [each.exitcode for each in workers] == [0, 0]


def test_persistent_workers_restart_a_cut_epoch_and_end_with_the_loader():
    loader = data.DataLoader(
        Calls(lambda i: (i, os.getpid())), None, persistent_workers=True, **FORK
    )
    first = next(iter(loader))
    epoch = list(loader)
    assert [index for index, _ in epoch] == list(range(8)) and epoch[0] == first
    del loader
    assert not multiprocessing.active_children()


SPAWNING = """
import multiprocessing, torch
from torch.utils.data import DataLoader, Dataset

class Rows(Dataset):
    def __init__(self, counter):
        self.rows, self.counter = list(torch.arange(400_000).view(4, -1)), counter
    def __len__(self):
        return 4
    def __getitem__(self, i):
        with self.counter.get_lock():
            self.counter.value += 1
        return self.rows[i][:1], self.rows[i].storage_offset(), torch.__name__

if GUARD:
    context = multiprocessing.get_context(METHOD)
    rows = Rows(context.Value("i"))
    for row, offset, name in DataLoader(rows, 2, num_workers=2, multiprocessing_context=context):
        print(row.tolist(), offset.tolist(), name[0])
    print(rows.counter.value)
"""


def run_spawning(folder, method, guard):
    source = SPAWNING.replace("GUARD", guard).replace("METHOD", repr(method))
    (folder / "program.py").write_text(source)
    command = [sys.executable, "-m", "rushlight", "run", "program.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_fresh_processes_load_in_order(tmp_path, method):
    done = run_spawning(tmp_path, method, "__name__ == '__main__'")
    assert done.stdout.splitlines() == [
        "[[0], [100000]] [0, 100000] rushlight",
        "[[200000], [300000]] [200000, 300000] rushlight",
        "4",
    ], done.stderr


def test_a_missing_main_guard_is_an_error_even_with_a_large_dataset(tmp_path):
    assert "exited unexpectedly" in run_spawning(tmp_path, "spawn", "True").stderr


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"num_workers": -1},
        {"shuffle": True, "sampler": [0]},
        {"batch_sampler": [[0]], "batch_size": 2},
        {"batch_size": None, "drop_last": True},
        {"persistent_workers": True},
        {"prefetch_factor": 2},
        {"num_workers": 1, "multiprocessing_context": "thread"},
    ],
    ids=str,
)
def test_bad_options_raise_as_in_pytorch(options):
    for module in (torch.utils.data, data):
        with pytest.raises(ValueError):
            module.DataLoader(range(3), **options)
