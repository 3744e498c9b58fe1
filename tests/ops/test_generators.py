import copy
import io
import pickle

import pytest
import torch
from oracle import both_raise
from support import run_python

import rushlight as rl


def draws(lib, generator):
    return [
        *lib.randn(3, generator=generator).tolist(),
        *lib.rand(700, generator=generator).tolist(),
    ]


@pytest.mark.parametrize("used", [0, 1, 617, 620, 624, 5000])
@pytest.mark.parametrize("normals", [0, 1])
def test_a_state_moves_between_the_libraries(used, normals):
    ours, theirs = rl.Generator().manual_seed(9), torch.Generator().manual_seed(9)
    for lib, generator in ((rl, ours), (torch, theirs)):
        lib.randn(normals, generator=generator)
        lib.rand(used, generator=generator)
    from_theirs = rl.Generator().set_state(rl.tensor(theirs.get_state().numpy()))
    from_ours = torch.Generator().set_state(torch.tensor(ours.get_state().numpy()))
    assert from_theirs.initial_seed() == from_ours.initial_seed() == 9
    assert draws(rl, from_theirs) == draws(torch, from_ours) == draws(torch, theirs)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_a_copy_goes_on_from_the_same_place(duplicate):
    generator = rl.Generator().manual_seed(3)
    rl.randn(1, generator=generator)
    twin = duplicate(generator)
    assert draws(rl, twin) == draws(rl, generator)


@pytest.mark.parametrize(("writer", "reader"), [(rl, torch), (torch, rl)])
def test_a_generator_in_a_checkpoint_crosses(writer, reader):
    generator, file = writer.Generator().manual_seed(3), io.BytesIO()
    writer.randn(1, generator=generator)
    writer.save(generator, file)
    file.seek(0)
    assert draws(reader, reader.load(file, weights_only=False)) == draws(writer, generator)


def test_a_state_pickled_as_bytes_still_loads():
    generator, loaded = rl.Generator().manual_seed(3), rl.Generator.__new__(rl.Generator)
    loaded.__setstate__(generator.get_state().numpy().tobytes())
    assert draws(rl, loaded) == draws(rl, generator.clone_state())


@pytest.mark.parametrize("seed", [0, -1, 2**32 + 5, 2**64 - 1, 7.9])
def test_any_seed_means_what_it_means_to_pytorch(seed):
    assert rl.manual_seed(seed) is rl.default_generator
    torch.manual_seed(seed)
    assert rl.initial_seed() == torch.initial_seed()
    assert draws(rl, None) == draws(torch, None)


def test_seed_returns_what_repeats_its_draws():
    seed = rl.seed()
    first = draws(rl, None)
    assert draws(rl, rl.Generator().manual_seed(seed)) == first


def test_unseeded_processes_differ():
    program = "import rushlight as rl; print(rl.rand(4).tolist())"
    assert run_python(program) != run_python(program)


def test_fork_rng_and_set_rng_state_rewind():
    state = rl.get_rng_state()
    with rl.random.fork_rng():
        first = draws(rl, None)
    assert draws(rl, None) == first
    rl.set_rng_state(state)
    assert draws(rl, None) == first


def test_bad_seeds_and_states_raise():
    both_raise(ValueError, lambda lib: lib.manual_seed(2**64))
    both_raise(RuntimeError, lambda lib: lib.Generator().manual_seed(1.5))
    both_raise(TypeError, lambda lib: lib.set_rng_state(lib.get_rng_state().int()))
    both_raise(RuntimeError, lambda lib: lib.set_rng_state(lib.get_rng_state()[:9]))
    both_raise(RuntimeError, lambda lib: lib.set_rng_state(lib.get_rng_state() * 0))
