"""Code for other processors and other systems."""

import os
import re
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest
from kernel_kinds import KINDS

import rushlight as rl
from rushlight._backends.cpu import host, ir, jit, lowering, scheduler
from rushlight._runtime import plans

x86_only = pytest.mark.skipif(not host.host().is_x86, reason="the levels are x86's")
TOLERANCES = {rl.float16: 2e-3, rl.bfloat16: 2e-2, rl.float32: 1e-5}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.usefixtures("every_target")
def test_every_kind_of_kernel_agrees_with_the_reference(kind):
    with rl.lazy.mode("eager"):
        expected = KINDS[kind]()
    for got, want in zip(KINDS[kind](), expected, strict=True):
        values = want.detach().double().numpy()
        tolerance = TOLERANCES.get(want.dtype, 1e-13) * np.nanmax(np.abs(values))
        np.testing.assert_allclose(got.detach().double().numpy(), values, 0, tolerance)


@pytest.mark.parametrize(
    ("target", "magic"),
    [
        (host.Target("arm64-apple-macosx14.0", "apple-m1", "", 16, 32, True), "cffaedfe0c000001"),
        (host.Target("x86_64-apple-macosx14.0", "skylake", "", 32, 16, True), "cffaedfe07000001"),
        (host.Target("x86_64-pc-windows-msvc", "x86-64-v3", "", 32, 16, True), "6486"),
        (host.Target("x86_64-pc-windows-msvc-elf", "x86-64-v3", "", 32, 16, True), "7f454c46"),
    ],
    ids=["macOS on Arm", "macOS on Intel", "Windows, to export", "Windows, to run"],
)
@pytest.mark.slow
def test_objects_for_other_systems_are_emitted(monkeypatch, target, magic):
    """The kernels are planned and compiled for the target. The reference gives the values."""
    sources = set()

    def note(spec, target):
        sources.add(lowering.source(spec, target))
        return scheduler.native().library

    scheduler.native()
    rl.lazy.mark_step()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for module in (lowering, scheduler):
        monkeypatch.setattr(module, "host", lambda: target)
    monkeypatch.setattr(lowering, "_library", note)
    monkeypatch.setattr(plans.Run, "start", lambda *_: None)
    for cache in ("_variants", "_bindings"):
        monkeypatch.setattr(plans, cache, plans.Recent())
    with rl.lazy.mode("compiled"):
        for work in KINDS.values():
            _results = work()
            rl.lazy.mark_step()
    sources.add(ir.module(*scheduler.pool_functions(), scheduler.loop_driver("loop")))
    assert len(sources) > 30
    for source in sources:
        code = jit.compile_object(source, target)
        assert code.hex().startswith(magic)
        # A compiler's own helpers, such as __extendhfsf2, are in no library that Python loads.
        assert not re.search(rb"__[a-z]+[sdthb][fi][23]\0", code)
        assert b"hypotf" not in code


def in_a_process(cpu, source):
    command = [sys.executable, "-c", f"import rushlight as rl; {source}"]
    environment = os.environ | {"RUSHLIGHT_CPU": cpu, "RUSHLIGHT_MODE": "compiled"}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@x86_only
def test_a_setting_forces_a_lesser_processor():
    source = "print(rl.backends.cpu.get_cpu_capability(), rl.ones(99).sum().item())"
    assert in_a_process("x86-64", source).stdout == "DEFAULT 99.0\n"
    refused = in_a_process("pentium", source)
    assert not refused.stdout and "RUSHLIGHT_CPU must be one of native, x86-64" in refused.stderr


@x86_only
def test_a_level_that_the_processor_lacks_is_refused(monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_CPU", "x86-64-v4")
    monkeypatch.setattr(llvm, "get_host_cpu_features", dict)
    with pytest.raises(ValueError, match="lacks avx512"):
        host.host.__wrapped__()
