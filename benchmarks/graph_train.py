"""Classify the nodes of a graph with 10,000 nodes and 100,000 edges, by message passing."""

import harness
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

NODES, EDGES, FEATURES, WIDTH, HEADS, CLASSES = 10_000, 100_000, 128, 64, 4, 10


class GraphConvolution(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x, source, target):
        degree = x.new_zeros(x.size(0)).index_add_(0, target, x.new_ones(target.size(0)))
        scale = degree.rsqrt()
        x = self.linear(x)
        messages = x[source] * (scale[source] * scale[target]).unsqueeze(-1)
        return torch.zeros_like(x).index_add_(0, target, messages) + self.bias


def scatter_softmax(scores, target, nodes):
    """Normalize the scores of the edges that arrive at each node."""
    index = target.unsqueeze(-1).expand_as(scores)
    empty = scores.new_zeros(nodes, scores.size(1))
    peak = empty.scatter_reduce(0, index, scores.detach(), "amax", include_self=False)
    weights = (scores - peak[target]).exp()
    return weights / empty.scatter_add(0, index, weights)[target]


class GraphAttention(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.sender = nn.Parameter(torch.zeros(HEADS, outputs // HEADS))
        self.receiver = nn.Parameter(torch.zeros(HEADS, outputs // HEADS))

    def forward(self, x, source, target):
        x = self.linear(x).view(x.size(0), HEADS, -1)
        scores = (x * self.sender).sum(-1)[source] + (x * self.receiver).sum(-1)[target]
        weights = scatter_softmax(F.leaky_relu(scores, 0.2), target, x.size(0))
        messages = x.index_select(0, source) * weights.unsqueeze(-1)
        return torch.zeros_like(x).index_add_(0, target, messages).flatten(1)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = GraphConvolution(FEATURES, WIDTH)
        self.attention = GraphAttention(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, x, source, target):
        x = F.relu(self.convolution(x, source, target))
        return self.head(F.elu(self.attention(x, source, target)))


def make_graph():
    """Return features, labels, edges and the training nodes. Most edges stay within a class."""
    rng = harness.rng("graph data")
    nodes = np.arange(NODES)
    labels = nodes % CLASSES
    features = rng.standard_normal((NODES, FEATURES), dtype=np.float32)
    features += 0.2 * rng.standard_normal((CLASSES, FEATURES), dtype=np.float32)[labels]
    source, target = rng.integers(NODES, size=(2, EDGES))
    target = np.where(rng.random(EDGES) < 0.7, target - labels[target] + labels[source], target)
    with_loops = (np.concatenate([ends, nodes]) for ends in (source, target))
    return features, labels, *with_loops, rng.permutation(NODES)[: NODES // 2]


def setup(device):
    x, labels, source, target, known = (torch.from_numpy(a).to(device) for a in make_graph())
    model = harness.init_parameters(Network()).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3, weight_decay=5e-4)
    forward = harness.maybe_compile(model)

    def step(i):
        optimizer.zero_grad()
        loss = F.cross_entropy(forward(x, source, target)[known], labels[known])
        loss.backward()
        optimizer.step()
        return [loss.item()]

    return step


if __name__ == "__main__":
    harness.main(setup, steps=15, warmup=3, rtol=1e-4)
