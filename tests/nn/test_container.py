from collections import OrderedDict

import pytest
from nn_parity import agree, both_refuse

LIST_EDITS = [
    "box.append(nn.Tanh())",
    "box.extend([nn.Tanh(), nn.Tanh()])",
    "box.insert(1, nn.Linear(1, 1))",
    "box.pop(0)",
    "del box[1:]",
    "del box[-2]",
    "box[-1] = nn.Tanh()",
    "box = box[1:]",
    "box = box + box",
    "box += box[:1]",
]


def edited(t, start, edit):
    scope = {"t": t, "nn": t.nn, "OrderedDict": OrderedDict}
    exec(f"box = {start}\n{edit}", scope)
    box = scope["box"]
    return repr(box), len(box), box.state_dict(), [type(each).__name__ for each in box]


@pytest.mark.parametrize("edit", LIST_EDITS)
@pytest.mark.parametrize("kind", ["nn.Sequential(*{})", "nn.ModuleList({})"])
def test_sequences_of_modules(kind, edit):
    start = kind.format("[nn.Linear(2, 3), nn.Sequential(nn.ReLU()), nn.Sequential(nn.ReLU())]")
    agree(lambda t: edited(t, start, edit))


@pytest.mark.parametrize(
    ("start", "edit"),
    [
        ("nn.Sequential(OrderedDict(a=nn.ReLU(), b=nn.Tanh()))", "box[0] = box.b"),
        ("nn.Sequential(nn.ReLU())", "box = 2 * box"),
        ("nn.ModuleList()", ""),
        ("nn.ModuleDict({'b': nn.ReLU(), 'a': nn.Linear(1, 1)})", "box['c'] = box.pop('b')"),
        ("nn.ModuleDict([('b', nn.ReLU())])", "box.update(nn.ModuleDict({'a': box.b}))"),
        ("nn.ModuleDict({'b': nn.ReLU()})", "box.clear(); assert not hasattr(box, 'b')"),
        ("nn.ParameterList([t.ones(2, 3), 'text'])", "box.append(box[0]); box[1] = t.ones(1)"),
        ("nn.ParameterList(t.ones(n) for n in (1, 2, 3))", "box = box[1:]"),
        ("nn.ParameterDict({'b': t.ones(2), 'a': t.ones(1, 2)})", "box['c'] = box.pop('a')"),
    ],
)
def test_other_containers(start, edit):
    agree(lambda t: edited(t, start, edit))


@pytest.mark.parametrize(
    "mistake",
    [
        "nn.Sequential([nn.ReLU()])",
        "nn.Sequential(nn.ReLU())[1]",
        "nn.ModuleList([nn.ReLU()])[-2]",
        "nn.ModuleList([len])",
        "nn.ModuleList(nn.ReLU())",
        "nn.ModuleList()(1)",
        "nn.ModuleDict()['a']",
        "nn.ModuleDict({'keys': nn.ReLU()})",
        "nn.ParameterList(t.ones(2))",
        "nn.ParameterDict()['a']",
    ],
)
def test_mistakes(mistake):
    both_refuse(lambda t: exec(mistake, {"t": t, "nn": t.nn}))
