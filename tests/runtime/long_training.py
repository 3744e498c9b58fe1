"""Train on batches of changing shapes, and print memory and cache sizes as JSON, twenty times."""

import functools
import gc
import json
import math
import random
import sys
from pathlib import Path

import rushlight as rl
from rushlight import nn
from rushlight._core.memo import Memo, Recent

STEPS = int(sys.argv[1])
LRU_CACHE = type(functools.cache(print))


def caches():
    """Return the size of every cache in the library, and its limit if it knows that."""
    found = {}
    for each in gc.get_objects():
        if isinstance(each, (Memo, Recent)):
            found[f"{type(each).__name__} {id(each)}"] = len(each), None
        elif type(each) is LRU_CACHE and each.__module__.startswith("rushlight"):
            info = each.cache_info()
            found[f"{each.__qualname__} {id(each)}"] = info.currsize, info.maxsize
    return found


rng = random.Random(0)
longest = math.isqrt(STEPS // 10)  # So each shape comes about ten times, mostly after eviction.
embedding, head = nn.Embedding(50, 16), nn.Linear(32, 5)
body = nn.Sequential(embedding, nn.Linear(16, 32), nn.GELU(), nn.Dropout(0.1), nn.LayerNorm(32))
optimizer = rl.optim.AdamW([*body.parameters(), *head.parameters()], 0.003)
schedule = rl.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
total = rl.zeros(())
for step in range(1, STEPS + 1):
    labels = rl.randint(5, (rng.randint(1, longest),))
    tokens = labels[:, None] * 10 + rl.randint(10, (len(labels), rng.randint(1, longest)))
    loss = nn.functional.cross_entropy(head(body(tokens).mean(1)), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    schedule.step()
    total += loss.detach()
    if not step % (STEPS // 20):
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        facts = {"pages": pages, "objects": sys.getallocatedblocks(), "caches": caches()}
        print(json.dumps(facts | {"loss": total.item() / (STEPS // 20)}), flush=True)
        total.zero_()
