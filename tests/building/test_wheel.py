"""Install as a user would: outside the checkout, with no PyTorch, and no compiler on the path.

Run with `scripts/test -m install`. RUSHLIGHT_TEST_PYTHONS names more interpreters, separated as in
PATH. With RUSHLIGHT_TEST_ALL_INSTALLS, the last commit is installed by URL too, and every extra.
"""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.install
ROOT = Path(__file__).resolve().parents[2]
PYTHONS = [sys.executable, *filter(None, os.getenv("RUSHLIGHT_TEST_PYTHONS", "").split(os.pathsep))]
IS_THOROUGH = bool(os.getenv("RUSHLIGHT_TEST_ALL_INSTALLS"))
SCRIPT = Path(__file__).with_name("typed_script.py")
# For each extra, code that needs it.
NEEDS = {
    "scipy": "torch.special.bessel_j0(torch.ones(1)); torch.linalg.matrix_exp(torch.eye(2))",
    "tensorboard": "import torch.utils.tensorboard as board; board.SummaryWriter().close()",
    "mpi": "torch.distributed.init_process_group('mpi')",
    "cuda": "torch.ones(1, device='cuda')",
}


def succeeds(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Installation:
    def __init__(self, folder, python, requirement):
        self.folder, self.python = folder, folder / "env" / "bin" / "python"
        succeeds(python, "-m", "venv", "--without-pip", folder / "env")
        self.add(requirement)

    def add(self, requirement):
        pip = [sys.executable, "-m", "pip", "--python", self.python]
        succeeds(*pip, "install", requirement, cwd=self.folder)

    def run(self, *arguments):
        settings = {"PATH": str(self.python.parent), "HOME": str(self.folder)}
        return subprocess.run(
            ["rushlight", *arguments], env=settings, cwd=self.folder, capture_output=True, text=True
        )

    def run_code(self, code):
        (self.folder / "code_under_test.py").write_text(f"import torch\n{code}")
        return self.run("run", "code_under_test.py")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    succeeds(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, ROOT)
    return next(folder.iterdir())


@pytest.fixture(
    scope="module",
    params=[(x, way) for x in PYTHONS for way in ["wheel", "git"][: 1 + IS_THOROUGH]],
    ids=str,
)
def installed(request, wheel, tmp_path_factory):
    python, way = request.param
    requirement = wheel if way == "wheel" else f"git+{ROOT.as_uri()}"
    return Installation(tmp_path_factory.mktemp("user"), python, requirement)


def test_the_install_is_under_300_megabytes(installed, capsys):
    size = sum(each.lstat().st_size for each in (installed.folder / "env").rglob("*"))
    with capsys.disabled():
        print(f" {size / 1e6:.0f} MB ", end="")
    assert size < 300e6 and not list(installed.folder.glob("env/lib/*/site-packages/torch*"))


def test_a_gpt_trains_on_compiled_kernels(installed):
    installed.add("tqdm")  # For the example's progress bar.
    example = ROOT / "examples" / "char_gpt.py", ROOT / "README.md"
    done = installed.run("run", *example, "--steps", "40", "--sample", "20")
    assert done.returncode == 0 and "compiler failed" not in done.stderr, done.stderr
    losses = [float(each) for each in re.findall(r"loss\D+([\d.]+)", done.stdout + done.stderr)]
    assert losses[-1] < 3.5 and list(installed.folder.glob(".cache/rushlight/*.kernel"))


def test_every_file_ships(installed):
    (site,) = installed.folder.glob("env/lib/*/site-packages")
    tracked = succeeds("git", "ls-files", cwd=ROOT / "src").splitlines()
    assert [name for name in tracked if not (site / name).exists()] == []
    assert list(site.glob("rushlight-*/licenses/LICENSE"))


def test_a_users_script_type_checks_and_runs(installed):
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", installed.python]
    succeeds(*mypy, SCRIPT, cwd=installed.folder)
    done = installed.run("run", SCRIPT)
    assert done.stdout == "True\n", done.stderr


@pytest.mark.parametrize("extra", NEEDS)
def test_a_missing_extra_is_named(installed, extra):
    done = installed.run_code(NEEDS[extra])
    assert done.returncode and f"rushlight[{extra}]" in done.stderr.splitlines()[-1], done.stderr


def test_the_example_that_needs_an_extra_names_it(installed):
    done = installed.run("run", ROOT / "examples" / "gpt2.py", "Once")
    assert done.returncode and "[examples]" in done.stderr and "Traceback" not in done.stderr


EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.mark.parametrize("extra", EXTRAS if IS_THOROUGH else ["scipy"])
def test_an_extra_installs_and_is_then_found(wheel, tmp_path, extra):
    installed = Installation(tmp_path, sys.executable, f"{wheel}[{extra}]")
    done = installed.run_code(NEEDS.get(extra, "print(torch.ones(5000).sum())"))
    lacks_a_gpu = extra == "cuda" and "driver" in done.stderr and "[cuda]" not in done.stderr
    assert done.returncode == 0 or lacks_a_gpu, done.stderr
    succeeds("rm", "-r", tmp_path / "env")  # Some are gigabytes.
