import re
import runpy
from pathlib import Path

import cpp_builds
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

EXAMPLE = Path(__file__).parents[2] / "examples/resnet_in_cpp"
SYSTEM = rb"linux-vdso|ld-linux|lib(c|m|stdc\+\+|gcc_s|pthread)\.so"


@pytest.mark.slow
def test_cpp_classifies_as_python_and_pytorch_do(run, tmp_path):
    torch.manual_seed(0)
    model = runpy.run_path(str(EXAMPLE / "export.py"))["Classifier"]().eval()
    model.fc.weight.data *= 300  # So that random weights have opinions.
    save_file(model.state_dict(), tmp_path / "weights")
    pixels = np.random.default_rng(0).integers(0, [[[[256]]], [[[60]]]], (2, 224, 224, 3), np.uint8)
    images = [tmp_path / f"{at}.ppm" for at in range(2)]
    for path, each in zip(images, pixels):
        path.write_bytes(b"P6\n224 224\n255\n" + each.tobytes())
    done = run("resnet_in_cpp/export.py", "build", *images, "--weights", "weights")
    assert done.returncode == 0, done.stderr
    program = cpp_builds.build(EXAMPLE / "classify.cpp", tmp_path / "build", options=())
    printed = cpp_builds.run(program, tmp_path / "build/resnet.safetensors", *images).decode()
    chances, labels = model(torch.tensor(pixels)).detach().max(1)
    for text in (printed, done.stdout):
        found = np.array(re.findall(r"class (\d+), with probability (\S+)", text), float)
        np.testing.assert_allclose(found.T, [labels.numpy(), chances.numpy()], 0, 2e-4)
    assert program.stat().st_size < 5e6
    assert all(re.search(SYSTEM, each) for each in cpp_builds.run("ldd", program).splitlines())
