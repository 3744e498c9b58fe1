import pytest
from nn_parity import agree, both_refuse, labels, normal, tensors

ROWS, IMAGES, IDS = normal(5, 4), normal(3, 4, 2, 2), labels(4, 5)
SHARES = 1 / (1 + ROWS**2)
PLAIN = "ReLU ReLU6 SiLU Mish SELU ELU CELU LeakyReLU Hardtanh Hardswish Hardsigmoid"
LAYERS = [
    *((f"{name}()", ROWS) for name in PLAIN.split()),
    *((f"Sequential(nn.Linear(4, 3), nn.{name}(inplace=True))", ROWS) for name in PLAIN.split()),
    *(
        (source, ROWS)
        for source in [
            "GELU()",
            "GELU('tanh')",
            "Softplus(2, 1)",
            "PReLU(4)",
            "Sigmoid()",
            "LogSigmoid()",
            "Tanh()",
            "Softsign()",
            "GLU()",
            "Softmax(0)",
            "LogSoftmax(dim=1)",
            "Softmax()",
            "Identity(3, unused=1)",
            "Linear(4, 30)",
            "Linear(4, 3, bias=False)",
            "LayerNorm(4)",
            "LayerNorm([5, 4], 0.1, bias=False)",
            "LayerNorm(4, elementwise_affine=False)",
            "RMSNorm(4)",
            "RMSNorm(4, 0.1, False)",
            "BatchNorm1d(4)",
            "BatchNorm1d(4, momentum=None, affine=False)",
            "BatchNorm1d(4, track_running_stats=False)",
            "Dropout(0.0)",
            "Dropout(1.0)",
            "Unflatten(1, (2, -1))",
        ]
    ),
    ("BatchNorm2d(4, bias=False)", IMAGES),
    ("GroupNorm(2, 4)", IMAGES),
    ("Flatten()", IMAGES),
    ("Embedding(4, 8)", IDS),
    ("Embedding(4, 3, padding_idx=-1, dtype=t.float64)", IDS),
    ("Embedding.from_pretrained(t.eye(4), False, 1)", IDS),
    ("CosineSimilarity()", ROWS, SHARES),
    ("MSELoss(reduction='sum')", ROWS, SHARES),
    ("L1Loss()", ROWS, SHARES),
    ("SmoothL1Loss(beta=0.5)", ROWS, SHARES),
    ("HuberLoss(delta=0.5)", ROWS, SHARES),
    ("KLDivLoss(reduction='batchmean', log_target=True)", ROWS, SHARES),
    ("BCELoss(t.arange(4.0))", SHARES, SHARES / 2),
    ("BCEWithLogitsLoss(pos_weight=t.arange(4.0))", ROWS, SHARES),
    ("NLLLoss(t.arange(4.0), ignore_index=1)", ROWS, IDS),
    ("CrossEntropyLoss(t.arange(4.0), ignore_index=1, label_smoothing=0.1)", ROWS, IDS),
]


@pytest.mark.filterwarnings("ignore:.*(Implicit dimension|without a dim)")
@pytest.mark.parametrize("case", LAYERS, ids=lambda case: case[0])
def test_a_layer_starts_trains_and_evaluates_alike(case):
    def program(t):
        layer = eval(f"nn.{case[0]}", {"t": t, "nn": t.nn})
        inputs = tensors(t, case[1:], requires_grad=True)
        output = layer(*inputs)
        output.backward(t.tensor(normal(*output.shape, seed=5)).to(output.dtype))
        grads = [each.grad for each in (*inputs, *layer.parameters())]
        layer(*inputs)
        return repr(layer), output, grads, layer.state_dict(), layer.eval()(*inputs)

    agree(program)


@pytest.mark.usefixtures("every_mode")
def test_a_small_language_model_learns_alike():
    def program(t):
        nn = t.nn
        net = nn.Sequential(nn.Embedding(50, 48), nn.RMSNorm(48), nn.Linear(48, 96), nn.GELU())
        net.extend([nn.LayerNorm(96), nn.Linear(96, 48), nn.SiLU(), nn.Linear(48, 50, bias=False)])
        net[-1].weight = net[0].weight
        ids, history = t.tensor(labels(50, 4, 33)), []
        for _ in range(3):
            net.zero_grad()
            loss = nn.functional.cross_entropy(net(ids[:, :-1]).transpose(1, 2), ids[:, 1:])
            loss.backward()
            history += [loss, nn.utils.clip_grad_norm_(net.parameters(), 0.5)]
            with t.no_grad():
                for parameter in net.parameters():
                    parameter -= 0.3 * parameter.grad
        return history, net.state_dict()

    agree(program, 1e-4)


def test_batch_norm_loads_a_checkpoint_without_a_count():
    def program(t):
        layer = t.nn.BatchNorm1d(2, affine=False)
        layer.load_state_dict({"running_mean": t.ones(2), "running_var": t.ones(2)})
        return layer.state_dict()

    agree(program)


@pytest.mark.parametrize(
    "mistake",
    [
        "Linear(-1, 2)",
        "Linear(2.0, 2)",
        "Linear(3, 2)(t.ones(2, 2))",
        "Embedding(3, 2, padding_idx=3)",
        "Embedding(3, 2)(t.tensor([3]))",
        "LayerNorm(3)(t.ones(3, 2))",
        "GroupNorm(2, 3)",
        "BatchNorm2d(3)(t.ones(2, 3))",
        "BatchNorm1d(3)(t.ones(1, 3))",
        "Dropout(1.5)",
        "Hardtanh(1, 0)",
        "Unflatten(0, 2)",
    ],
)
def test_mistakes(mistake):
    both_refuse(lambda t: eval(f"t.nn.{mistake}", {"t": t}))
