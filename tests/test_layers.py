"""No layer uses another's private names. `lint-imports` holds the direction of imports."""

import ast
from pathlib import Path

import rushlight

ROOT = Path(rushlight.__file__).parent
# PyTorch spells these with an underscore and programs use them, or stored pickles name them.
PUBLIC = {"_BatchNorm", "_ExperimentalConfig", "_sample_dirichlet", "_standard_gamma"}
PUBLIC |= {"_rebuild_tensor_v1", "_rebuild_named_tensor_v1", "_rebuild_on_device_v1"}


def paths_used(source):
    """Yield each dotted path within the library that a module imports, or reads from an import."""
    nodes, imported = list(ast.walk(ast.parse(source))), {}
    for node in nodes:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported |= {each.asname or each.name: start + each.name for each in node.names}
    paths = list(imported.values())
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in imported:
            paths.append(f"{imported[node.value.id]}.{node.attr}")
    yield from (path.split(".")[1:] for path in paths if path.startswith("rushlight."))


def trespasses(layer, source):
    return [
        ".".join([other, *names])
        for other, *names in paths_used(source)
        if other != layer and any(x[0] == "_" and x[1] != "_" and x not in PUBLIC for x in names)
    ]


def test_no_private_name_crosses_a_layer():
    found = {
        path: trespasses(path.relative_to(ROOT).parts[0], path.read_text("utf-8"))
        for path in ROOT.rglob("*.py")
    }
    assert {path: names for path, names in found.items() if names} == {}


def test_a_trespass_is_noticed():
    source = "from rushlight._core import memo; from rushlight.nn._x import y; memo._LIMIT"
    assert trespasses("optim", source) == ["nn._x.y", "_core.memo._LIMIT"]
    assert trespasses("nn", source) == ["_core.memo._LIMIT"]
