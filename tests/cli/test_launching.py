"""``rushlight run`` is checked against ``python`` by running both."""

import py_compile
import signal
import subprocess
import sys
import zipapp

import pytest

from rushlight._version import VERSION

RUSHLIGHT = [sys.executable, "-m", "rushlight"]
REPORT = """
import sys, __main__
print(sys.argv, sys.path, __name__, __file__, __package__, __spec__ and __spec__.name, __doc__)
print(sorted(globals()), vars(__main__) is globals(), type(__loader__), type(__builtins__))
"""


def run(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    return done.returncode, done.stdout, done.stderr


def run_both(folder, *arguments):
    ours = run([*RUSHLIGHT, "run", *arguments], folder)
    assert ours == run([sys.executable, *arguments], folder)
    return ours


@pytest.mark.parametrize(
    "arguments",
    [
        ["app/program.py", "-h", "--", "-m", "two words"],
        ["./link.py"],
        ["program.pyc"],
        ["app", "x"],
        ["app.pyz"],
        ["-m", "app.program", "--help"],
        ["-mapp"],
    ],
    ids=" ".join,
)
def test_a_program_starts_as_under_python(tmp_path, arguments):
    (tmp_path / "app").mkdir()
    for name in ("program.py", "__main__.py"):
        (tmp_path / "app" / name).write_text(REPORT)
    (tmp_path / "link.py").symlink_to("app/program.py")
    py_compile.compile(tmp_path / "app/program.py", tmp_path / "program.pyc")
    zipapp.create_archive(tmp_path / "app")
    assert run_both(tmp_path, *arguments)[0] == 0


ENDINGS = {
    "status": ("raise SystemExit(7)", 7),
    "message": ("raise SystemExit('no data')", 1),
    "chained": ("def f(): 1 / 0\ntry: f()\nexcept Exception as e: raise KeyError(1) from e", 1),
    "syntax": ("x = 1\ny = (2 +\n", 1),
    "interrupt": ("import signal\nsignal.raise_signal(signal.SIGINT)", -signal.SIGINT),
    "hook": ("import sys\nsys.excepthook = lambda k, v, t: print(t.tb_lineno, t.tb_next)\n1/0", 1),
    "atexit": (
        "import atexit, sys\natexit.register(lambda: print(sys.modules[__name__].x))\nx=1",
        0,
    ),
    "annotations": ("def f(x: int): pass\nprint(f.__annotations__)", 0),
    "encoding": ("# coding: latin-1\nprint(ascii('\xe9'))", 0),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_a_program_ends_as_under_python(tmp_path, name):
    source, status = ENDINGS[name]
    (tmp_path / "program.py").write_text(source, "latin-1")
    assert run_both(tmp_path, "program.py")[0] == status


def test_a_module_fails_as_under_python(tmp_path):
    (tmp_path / "program.py").write_text("1 / 0")
    assert "ZeroDivisionError" in run_both(tmp_path, "-m", "program")[2]
    assert "No module named absent" in run_both(tmp_path, "-m", "absent")[2]


def test_a_missing_file_is_reported_as_under_python(tmp_path):
    status, _, message = run([*RUSHLIGHT, "run", "absent.py"], tmp_path)
    expected_status, _, expected = run([sys.executable, "absent.py"], tmp_path)
    assert (status, message.partition(": ")[2]) == (expected_status, expected.partition(": ")[2])


@pytest.mark.parametrize("arguments", [[], ["run"], ["run", "-m"], ["run", "-x", "a"], ["walk"]])
def test_misuse_prints_the_usage(tmp_path, arguments):
    status, _, message = run([*RUSHLIGHT, *arguments], tmp_path)
    assert status == 2
    assert "usage: rushlight run" in message


def test_nproc_without_a_number_says_so(tmp_path):
    status, _, message = run([*RUSHLIGHT, "run", "--nproc"], tmp_path)
    assert status == 2 and "--nproc needs a number" in message


def test_info_describes_the_installation(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path))
    status, output, _ = run([*RUSHLIGHT, "info"], tmp_path)
    assert status == 0
    for expected in (VERSION, "LLVM", "vector", "threads", str(tmp_path)):
        assert expected.lower() in output.lower()
