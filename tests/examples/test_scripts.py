"""The shell scripts, in a copy of the project whose environment only logs what it is asked."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
FAKE_PYTHON = """#!/bin/sh
if [ "$2" = venv ]; then
    mkdir -p "$3/bin"
    for name in python pip rushlight; do cp "$0" "$3/bin/$name"; done
elif [ "$2" = pip ]; then
    [ -z "$PIP_FAILS" ] || exit 1
    for last; do :; done
    echo "$last" >>installs
else
    printf '%s\\n' "$PWD" "$@"
fi
"""


@pytest.fixture
def project(tmp_path):
    root = tmp_path.resolve() / "a project"
    shutil.copytree(SCRIPTS, root / "scripts")
    (root / "pyproject.toml").write_text("first")
    (root / "python3").write_text(FAKE_PYTHON)
    (root / "python3").chmod(0o755)
    return root


def script(project, name, *arguments, **settings):
    environment = os.environ | {"PATH": f"{project}:{os.environ['PATH']}"} | settings
    command = [project / "scripts" / name, *arguments]
    return subprocess.run(
        command, cwd=project.parent, env=environment, capture_output=True, text=True
    )


def installs(project):
    return (project / "installs").read_text().split()


def test_setup_installs_only_when_something_has_changed(project):
    for extras in [["dev"], ["examples", "scipy"], ["dev"], []]:
        script(project, "setup", *extras)
    again = script(project, "setup", "examples", "scipy")
    assert (again.returncode, again.stdout, again.stderr) == (0, "", "")
    assert installs(project) == [".[dev]", ".[examples,scipy]", "."]
    for contents in ("second", "first"):
        (project / "pyproject.toml").write_text(contents)
        script(project, "setup", "dev")
    assert installs(project)[3:] == [".[dev]", ".[dev]"]


def test_a_failed_install_stops_the_script_and_is_tried_again(project):
    failed = script(project, "train", PIP_FAILS="1")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert script(project, "train").returncode == 0
    assert installs(project) == [".[examples]"]


@pytest.mark.parametrize(("name", "example"), [("generate", "gpt2.py"), ("train", "char_gpt.py")])
def test_examples_run_in_the_callers_folder_with_its_arguments(project, name, example):
    arguments = ["two  words $HOME * `id` 'quoted'", "", "--seed", "1"]
    lines = script(project, name, *arguments).stdout.splitlines()
    assert lines == [str(project.parent), "run", str(project / "examples" / example), *arguments]


def test_tests_run_in_the_projects_folder(project):
    lines = script(project, "test", "-k", "a or b").stdout.splitlines()
    assert lines == [str(project), "-m", "pytest", "-k", "a or b"]
    assert [each.partition("==")[0] for each in installs(project)] == [".[dev]", "torchvision"]
