"""What a report says, and how it stays small."""

import threading

import pytest

import rushlight as rl
from rushlight._insight.accounting import Accounts
from rushlight._insight.collector import Capture
from rushlight._insight.timeline import Timeline
from rushlight._report import contents, places, tracks


def report_of(work):
    rl.lazy.mark_step()
    capture = Capture(memory=True).begin()
    try:
        work()
    finally:
        capture.finish()
    return contents.gather(Accounts(Timeline(capture)), "work")


def spans_of(found):
    return [span for track in found["timeline"]["tracks"] for span in track["spans"]]


def test_a_kernel_has_its_work_its_lines_and_its_reason_to_end(compiled):
    a, b = rl.randn(32, 16), rl.randn(16, 24)

    def work():
        for _ in range(3):
            product = a @ b
            product = product.relu()
            rl.lazy.mark_step()

    found = report_of(work)
    [kernel] = found["kernels"]["rows"]
    assert (kernel["kind"], kernel["calls"]) == ("product", 3)
    assert 0 <= kernel["flops"] / (3 * 32 * 24) - 2 * 16 <= 2  # The rest is relu's.
    assert kernel["nbytes"] == 3 * 4 * (32 * 16 + 16 * 24 + 32 * 24)
    parts = kernel["parts"]["rows"]
    texts = [found["places"][part["place"]]["source"] for part in parts]
    assert texts == ["product = a @ b", "product = product.relu()"]
    assert sum(part["share"] for part in parts) == pytest.approx(1, abs=1e-3)
    [end] = kernel["ends"]["rows"]
    assert end["op"] == "relu" and "held past the barrier" in end["why"]
    start, length = found["timeline"]["step"]
    assert sum(x[2] == "kernel" and start <= x[0] < start + length for x in spans_of(found)) == 1


def test_lines_modules_and_ops_each_add_up_to_the_total(every_mode):
    model = rl.nn.Sequential(rl.nn.Linear(80, 80), rl.nn.Tanh())
    found = report_of(lambda: model(rl.ones(80, 80)).sum().backward())
    for table in ("lines", "modules", "ops"):
        spent = sum(row["time"] for row in found[table]["rows"])
        assert spent == pytest.approx(found["total"]["time"], abs=100)  # Rows are rounded.
    assert 0 < found["total"]["time"] <= found["wall"]
    assert {"Sequential.0", "Sequential.1"} <= {row["name"] for row in found["modules"]["rows"]}


def test_a_long_run_is_cut_down_and_says_so(monkeypatch):
    monkeypatch.setattr(tracks, "MOST_SPANS", 100)
    monkeypatch.setattr(tracks, "MOST_POINTS", 50)
    x = rl.ones(4)

    def work():
        with rl.lazy.mode("eager"):
            for step in range(1000):
                x.repeat(10_000 if step == 617 else 1).neg_()

    found = report_of(work)
    kept = len(spans_of(found))
    assert 50 <= kept <= 100
    assert f"Left out: {2000 - kept:,} of 2,000 spans" in found["timeline"]["note"]
    assert found["total"]["calls"] == 2000
    memory = found["memory"]
    assert len(memory["points"]) <= 50 and "merges" in memory["note"]
    assert max(highest for _, highest, _ in memory["points"]) == memory["peak"] >= 160_000


def test_many_lines_and_threads_and_long_names_are_bounded(monkeypatch):
    monkeypatch.setattr(tracks, "MOST_TRACKS", 2)

    def work():
        with rl.lazy.mode("eager"):
            exec("rl.empty(1)\n" * (contents.MOST_ROWS + 7))
        for _ in range(4):
            thread = threading.Thread(target=lambda: rl.empty(1), name="x" * 10_000)
            thread.start()
            thread.join()

    found = report_of(work)
    assert (len(found["lines"]["rows"]), found["lines"]["omitted"]) == (contents.MOST_ROWS, 8)
    assert "3 least busy tracks" in found["timeline"]["note"]
    _, worker = found["timeline"]["tracks"]
    assert len(worker["name"]) == len("Thread: ") + places.LONGEST_TEXT
