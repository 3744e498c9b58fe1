import dataclasses

import pytest

import rushlight as rl
from rushlight._backends.cpu import host, jit, lowering
from rushlight._runtime import plans


@pytest.fixture(params=["host", "other width", "baseline"])
def every_target(request, monkeypatch):
    """Generate code as for other processors. LLVM splits vectors that the host does not have."""
    target = host.host()
    if request.param == "other width" and target.vector_bytes == 64:
        target = dataclasses.replace(target, vector_bytes=32, registers=16, multiplies_pairs=False)
    elif request.param == "other width":
        target = dataclasses.replace(target, vector_bytes=64, registers=32)
    elif request.param == "baseline":
        cpu = "x86-64" if target.is_x86 else "generic"
        target = host.Target(target.triple, cpu, "", 16, 16, converts_half=False)
    rl.lazy.mark_step()
    for module in (jit, lowering):
        monkeypatch.setattr(module, "host", lambda: target)
    for cache in ("_variants", "_bindings"):
        monkeypatch.setattr(plans, cache, plans.Recent())
    with rl.lazy.mode("compiled"):
        yield
