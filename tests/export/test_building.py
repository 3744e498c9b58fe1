"""Each way to build, without warnings, and the API's own behaviour."""

import platform
import runpy
import shutil

import pytest
from cpp_builds import HERE, SANITIZED, build, run, tool

import rushlight as rl

ROOT = HERE.parents[1]
PROJECT = """\
cmake_minimum_required(VERSION 3.16)
project(user CXX)
find_package(rushlight REQUIRED)
add_executable(api api.cpp)
target_link_libraries(api rushlight::doubler)
"""


def exported(folder, cpu="native"):
    rl.export.to_cpp(
        lambda x: x * 2, rl.ones(9), folder, "doubler", dynamic_shapes=[["n"]], cpu=cpu
    )
    return folder / "doubler.safetensors"


@pytest.mark.parametrize(("compiler", "options"), [("g++", SANITIZED), ("clang++", ["-O1"])])
@pytest.mark.slow
def test_the_api_holds_with_either_compiler(tmp_path, compiler, options):
    weights = exported(tmp_path)
    assert (
        run(build(HERE / "api.cpp", tmp_path, compiler=compiler, options=options), weights)
        == b"all holds"
    )


@pytest.mark.slow
def test_cmake_builds_for_a_baseline_processor(tmp_path):
    folder = tmp_path / "with a space"
    weights = exported(folder, "x86-64" if platform.machine() == "x86_64" else "native")
    shutil.copy(HERE / "api.cpp", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    run(tool("cmake"), "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={folder}")
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build/api", weights) == b"all holds"


def test_the_page_of_ops_in_cpp_is_up_to_date():
    page = runpy.run_path(str(ROOT / "scripts/ops_page.py"))["cpp_page"]()
    assert (ROOT / "docs/cpp-ops.md").read_text() == page, "run scripts/ops-page"
