"""``rushlight profile``, and the options ``--trap-nonfinite`` and ``--explain``."""

import signal

import pytest
from reports import command, contents_of, sources

WORK = "total = torch.ones(9000).exp().sum().item()"
START = f"import torch\n{WORK}\n"
REPORT = "rushlight-profile.html"


@pytest.fixture
def launch(tmp_path):
    """Save a program, and run the command on it."""

    def run(source, *words, **settings):
        (tmp_path / "program.py").write_text(source, "utf-8")
        return command(tmp_path, *words, "program.py", **settings)

    return run


def test_profile_prints_the_table_and_passes_on_arguments(tmp_path):
    (tmp_path / "program.py").write_text(START + "import sys; print(sys.argv[1:])")
    done = command(tmp_path, "profile", "-o", "my report.html", "-m", "program", "-o", "--explain")
    assert (done.returncode, done.stderr) == (0, "rushlight: wrote my report.html\n")
    assert done.stdout.startswith("['-o', '--explain']\n")
    assert f"program.py:2  {WORK}" in done.stdout and "  exp\n" in done.stdout
    assert sources(contents_of(tmp_path / "my report.html")) == [WORK]


ENDINGS = {
    "status": ("raise SystemExit(7)", 7),
    "exception": ("def f(): 1 / 0\nf()", 1),
    "interrupt": ("import signal\nsignal.raise_signal(signal.SIGINT)", -signal.SIGINT),
    "another folder": ("import os\nos.mkdir('inner'); os.chdir('inner'); os.rmdir('../inner')", 0),
    "closed output": ("import sys\nsys.stdout.close()", 0),
    "an error that is never read": ("torch.ones(9000)[(torch.ones(9000) * 1e6).long()]", 1),
    "fork": ("import os, sys\nsys.exit(os.waitstatus_to_exitcode(os.fork() and os.wait()[1]))", 0),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_profile_ends_as_run_does_and_writes_one_report(launch, tmp_path, name):
    source, status = ENDINGS[name]
    plain, profiled = launch(START + source, "run"), launch(START + source, "profile")
    assert plain.returncode == profiled.returncode == status
    assert profiled.stderr.replace(f"rushlight: wrote {REPORT}\n", "", 1) == plain.stderr
    contents = contents_of(tmp_path / REPORT)
    assert WORK in sources(contents) and contents["kernels"]["rows"]


LATE = """
import atexit, threading, torch
def late():
    threading.main_thread().join()
    torch.zeros(3).log()
threading.Thread(target=late, name="late").start()
atexit.register(lambda: torch.ones(3).cos())
"""


def test_threads_and_exit_functions_that_outlast_the_last_line_are_watched(launch, tmp_path):
    done = launch(LATE, "profile", "--trap-nonfinite")
    assert "FloatingPointError: log made -inf" in done.stderr
    contents = contents_of(tmp_path / REPORT)
    assert {"log", "cos"} <= {row["name"] for row in contents["ops"]["rows"]}
    assert "Thread: late" in [track["name"] for track in contents["timeline"]["tracks"]]


def test_the_program_may_use_the_profiler_itself(launch, tmp_path):
    source = START + (
        "with torch.profiler.profile() as inner, torch.profiler.record_function('mine'):\n"
        "    torch.ones(9000).sin().sum().item()\n"
        "print(*(each.name for each in inner.events()))\n"
        "torch.ones(3).cos()\n"
    )
    inner = launch(source, "profile").stdout.splitlines()[0].split()
    assert "aten::sin" in inner and "aten::exp" not in inner
    assert {"exp", "sin", "cos", "mine"} <= {*contents_of(tmp_path / REPORT)["timeline"]["names"]}


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("absent/report.html", "No such file"),
        (".", "Is a directory"),
        ("program.py", "Python file"),
    ],
)
def test_a_bad_output_is_refused_before_the_program_starts(launch, tmp_path, output, cause):
    done = launch("print('started')", "profile", "-o", output)
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr
    assert (tmp_path / "program.py").read_text() == "print('started')"


def test_a_program_that_cannot_start_leaves_reports_alone(tmp_path):
    (tmp_path / "old.html").write_text("old")
    for name in ("old.html", "new.html"):
        assert command(tmp_path, "profile", "-o", name, "absent.py").returncode == 2
    assert [(x.name, x.read_text()) for x in tmp_path.iterdir()] == [("old.html", "old")]


def test_the_table_survives_a_lost_folder_and_a_narrow_encoding(launch, tmp_path):
    (tmp_path / "out").mkdir()
    source = "import os, torch\nos.rmdir('out')\ntorch.ones(3)  # 日"
    done = launch(source, "profile", "-o", "out/report.html", PYTHONIOENCODING="ascii")
    assert "torch.ones(3)  # \\u65e5" in done.stdout
    assert "can't write the report" in done.stderr


@pytest.mark.parametrize("ending", ["x.sum().item()", "", "raise SystemExit(0)", "1 / 0"])
def test_the_trap_raises_however_the_program_ends(launch, tmp_path, ending):
    source = f"import torch\nx = (torch.arange(9000) - 2.0).sqrt().nan_to_num()\n{ending}"
    done = launch(source, "run", "--trap-nonfinite")
    last = done.stderr.splitlines()[-1]
    assert done.returncode == 1 and done.stderr.count("Traceback") == 1
    assert last.startswith("FloatingPointError: sqrt made nan") and "program.py, line 2" in last
    assert "_cli" not in done.stderr and "contextlib" not in done.stderr


@pytest.mark.parametrize("name", ["status", "exception", "interrupt"])
def test_options_leave_a_sound_programs_ending_alone(launch, name):
    source, status = ENDINGS[name]
    plain = launch(START + source, "run")
    watched = launch(START + source, "run", "--explain", "--trap-nonfinite")
    assert (watched.returncode, watched.stdout) == (status, "")
    assert plain.stderr in watched.stderr
    assert "pending data was read" in watched.stderr and WORK in watched.stderr


@pytest.mark.parametrize(
    "words", [["profile"], ["profile", "-o"], ["run", "-o", "a", "b"], ["run", "--explain"]]
)
def test_misuse_prints_the_usage(tmp_path, words):
    done = command(tmp_path, *words)
    assert done.returncode == 2 and "usage: rushlight" in done.stderr
    assert not list(tmp_path.iterdir())
