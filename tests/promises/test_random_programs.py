"""Random programs give PyTorch's values, shapes, dtypes and exception types in every mode.

RUSHLIGHT_TEST_PROGRAMS sets how many programs are drawn, and RUSHLIGHT_TEST_SEED which. Plans are
cached by structure, so each is written RUSHLIGHT_TEST_VARIANTS more times with other sizes, scalars
and data, and those run compiled. A failure is printed as a script, cut to the lines that it needs.
"""

import os

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from promises.random_programs import running
from promises.random_programs.running import Line
from promises.random_programs.steps import write_program

import rushlight as rl

PROGRAMS = int(os.environ.get("RUSHLIGHT_TEST_PROGRAMS", "80"))
VARIANTS = int(os.environ.get("RUSHLIGHT_TEST_VARIANTS", "1"))
SEED = int(os.environ.get("RUSHLIGHT_TEST_SEED", "0"))
MODES = ("eager", "compiled", "auto")


@pytest.fixture
def single_threaded_torch():
    """PyTorch's idle threads spin, and would take the cores from rushlight's."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def failure(program, origin, modes=MODES):
    expected = running.run(program, torch)
    for mode in modes:
        if difference := running.first_difference(program, expected, mode):
            return f"# From {origin}\n{running.report(program, difference, mode)}"
    return None


@pytest.mark.usefixtures("single_threaded_torch")
def test_random_programs_agree_with_pytorch(capsys):
    ran, repeated, failures = set(), set(), []

    # Hypothesis draws one number for a whole program: its mutations of longer inputs would spend
    # the count on near copies. `running.report` does the shrinking, line by line.
    @seed(SEED)
    @settings(
        max_examples=PROGRAMS,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.integers(0, 2**64 - 1))
    def agrees(number):
        length = 3 + number % 23
        for variant in range(1 + VARIANTS):
            arguments = (f"{SEED} {number}", length, variant)
            program = write_program(*arguments)
            modes = ["compiled"] if variant else MODES
            if script := failure(program, f"write_program{arguments}", modes):
                failures.append(arguments)  # A long run goes on, so that it finds them all.
                with capsys.disabled():
                    print(script, flush=True)
            (repeated if variant else ran).add(hash(tuple(program)))

    try:
        agrees()
    finally:
        with capsys.disabled():
            print(f"\n{len(ran)} distinct random programs ran, and {len(repeated - ran)} variants")
    assert not failures
    assert len(ran) >= 0.99 * PROGRAMS


@pytest.mark.usefixtures("single_threaded_torch")
@pytest.mark.parametrize("number", range(PROGRAMS // 8))
@pytest.mark.slow
def test_random_programs_agree_on_a_gpu(gpu, number):
    arguments = (f"{SEED} {number}", 3 + number % 23, 0)
    program = write_program(*arguments)
    with rl.device(gpu):
        script = failure(program, f"write_program{arguments}")
    assert not script, script


def test_a_wrong_value_is_noticed_unless_within_the_tolerance():
    lines = [Line("x = whole(0, (3,), 'float32')"), Line("read(x)")]
    expected = running.run(lines, torch)
    expected[1] = expected[1]._replace(values=expected[1].values + np.array([0, 1e-6, 0]))
    ours_alone = [lines[0], Line("read(x + 1e-3 * (torch.__name__ != 'torch'))", 1e-4)]
    assert running.first_difference(ours_alone, running.run(ours_alone, torch), "eager").index == 1
    assert running.first_difference(lines, expected, "eager").index == 1
    assert running.first_difference([lines[0], Line("read(x)", 2e-6)], expected, "eager") is None


def test_a_program_prints_as_a_script_that_runs(capsys):
    program = write_program(0, 25)
    exec(running.script(program), {})
    assert capsys.readouterr().out
