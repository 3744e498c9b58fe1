"""A user's script, which must pass `mypy --strict` against the installed wheel, and run.

Each `type: ignore` marks a mistake that the stubs must catch: an unused one is an error.
"""

from typing import assert_type

import numpy as np

import rushlight as torch
import rushlight.nn.functional as F
from rushlight import Tensor, accelerator, distributed, multiprocessing, nn, optim
from rushlight.autograd.function import FunctionCtx
from rushlight.backends.cuda import enable_flash_sdp
from rushlight.func import functional_call
from rushlight.utils import data


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden, self.head = nn.Linear(4, 8), nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 3))
        self.scale = nn.Parameter(torch.ones(8, dtype=torch.float))

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(F.gelu(self.hidden(x)) * self.scale)
        return logits

    @torch.no_grad
    def bare(self) -> int:
        return 0

    @torch.inference_mode()
    @torch.autocast("cpu")
    def called(self) -> int:
        return 0


def train() -> float:
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = Net().to(device)
    optimizer = optim.AdamW([{"params": model.parameters(), "lr": 0.1}])
    schedule = optim.lr_scheduler.StepLR(optimizer, 2)
    samples = data.TensorDataset(torch.randn(32, 4), torch.randint(3, (32,)))
    for x, y in data.DataLoader(samples, batch_size=8, shuffle=True):
        optimizer.zero_grad()
        loss = assert_type(F.cross_entropy(model(x.to(device)), y.to(device)), Tensor)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    torch.save(model.state_dict(), "model.pt")
    model.load_state_dict(torch.load("model.pt"))
    assert_type((model.bare(), model.called()), tuple[int, int])
    return float(loss.item())


def forms(x: torch.Tensor) -> None:
    assert_type(-(2 * x + 1) @ x.T / x.sum(), Tensor)
    assert_type(x.float().exp_().add(x, alpha=2).clamp(min=0)[0, 1:], Tensor)
    assert_type(torch.add(x, 1, out=torch.empty_like(x)), Tensor)
    assert_type(torch.cat([x, x], dim=0) > 0, Tensor)
    assert_type(x.rename("a", "b").sum(("a", "b")) + x.rename("a", "b").softmax("b"), Tensor)
    assert_type(torch.linalg.norm(x) + torch.special.expit(x) + torch.fft.fft(x).real, Tensor)
    assert_type((x.shape, x.dtype, x.grad), tuple[torch.Size, torch.dtype, Tensor | None])
    _values, _indices = x.sort(descending=True)
    x.requires_grad = bool(x.max(0).values.numel()) and isinstance(x, torch.FloatTensor)


def mistakes(x: Tensor) -> None:
    x.expp()  # type: ignore[attr-defined]
    torch.exp("one")  # type: ignore[arg-type]
    torch.softmaxx(x)  # type: ignore[attr-defined]
    x.sum(dims=1)  # type: ignore[call-arg]
    F.linear(x)  # type: ignore[call-arg]


def not_run(x: Tensor, ctx: FunctionCtx, samples: data.Dataset[int]) -> None:
    layer = assert_type(nn.utils.skip_init(nn.Linear, 2, 2), nn.Linear)
    functional_call(layer, dict(layer.named_parameters()), x)
    ctx.scale = len(nn.ModuleDict().keys())
    distributed.all_reduce(x, async_op=True).wait()
    multiprocessing.Process(target=accelerator.synchronize)
    loader = data.DataLoader([1, 2], sampler=data.DistributedSampler(samples))
    loader.sampler.set_epoch(len(iter(loader)))
    data.WeightedRandomSampler(x, len(data.Subset(samples + samples, np.arange(2))))
    enable_flash_sdp(torch.__version__ > "0")


forms(torch.ones(2, 2))
print(train() > 0)
