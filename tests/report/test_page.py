"""The report in a real browser, with no network."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from reports import command, contents_of

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1200,900"
)
# It goes before the page's security policy, which would not let it run.
PROBE = """<meta charset="utf-8"><script>
const faults = [];
addEventListener("error", (event) => faults.push(event.message));
addEventListener("securitypolicyviolation", (event) => faults.push(event.violatedDirective));
addEventListener("load", () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((each) => each.textContent);
  const press = (selector, text) => all(selector).find((x) => x.textContent === text).click();
  const canvas = document.querySelector("canvas"), tips = new Set();
  function hoverEverywhere() {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    for (let y = 0; y < height; y += 8) for (let x = 0; x < width; x += 12) {
      const where = { clientX: left + x, clientY: top + y };
      canvas.dispatchEvent(new PointerEvent("pointermove", where));
      tips.add(texts("#tip")[0]);
    }
    return [...tips];
  }
  const found = {};
  try { STEPS } catch (error) { faults.push(String(error)); }
  found.requests = performance.getEntriesByType("resource").map((each) => each.name);
  found.faults = faults;
  document.body.dataset.found = JSON.stringify(found);
});
</script>"""


@pytest.fixture
def browse(tmp_path):
    """Open a report, run some JavaScript on it, and return what that put in ``found``."""
    browser = next(filter(None, map(shutil.which, BROWSERS)), None)
    if browser is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")

    def visit(report, steps):
        page, probe = tmp_path / "probed.html", PROBE.replace("STEPS", steps)
        page.write_bytes(report.read_bytes().replace(b"<head>", b"<head>" + probe.encode(), 1))
        flags = [*FLAGS.split(), f"--user-data-dir={tmp_path / 'browser'}"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            flags.append("--no-sandbox")  # Chromium refuses to start as root with it on.
        done = subprocess.run(
            [browser, *flags, "--dump-dom", page.as_uri()], capture_output=True, timeout=120
        )
        match = re.search(r'<body data-found="([^"]*)"', done.stdout.decode())
        assert match, done.stderr
        found = json.loads(html.unescape(match[1]))
        assert found["faults"] == found["requests"] == []
        return found

    return visit


def profile(folder, source, *arguments, name="program.py"):
    (folder / name).write_text(source, "utf-8")
    done = command(folder, "profile", "-o", "report.html", name, *arguments)
    assert done.returncode == 0, done.stderr
    return folder / "report.html"


TRAINING = """\
import torch
model = torch.nn.Sequential(torch.nn.Linear(300, 300), torch.nn.Tanh())
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(8):
    loss = model(torch.ones(300, 300)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    return profile(tmp_path_factory.mktemp("training"), TRAINING)


def test_the_tables_show_the_run_and_can_be_sorted(browse, training):
    found = browse(
        training,
        """
        found.phases = texts("#phases > div");
        found.modules = texts("#modules td:first-child");
        found.kernel = texts("#kernels tbody tr:first-child td");
        found.details = texts("#kernels details").join();
        press("#lines th button", "Line");
        found.sources = texts("#lines td:nth-child(2)");
        found.shown = all("#ops tbody tr").length;
        all("#ops .more")[0].click();
        for (const order of ["falling", "rising"]) {
          press("#ops th button", "Calls");
          found[order] = texts("#ops td:nth-child(7)").map((text) => Number(text) || 0);
        }
        """,
    )
    contents = contents_of(training)
    for text, phase in zip(found["phases"], ["recording", "compiling", "running"], strict=False):
        assert f"{phase}{100 * contents['total'][phase] / contents['wall']:.1f}%" in text
    assert len(found["phases"]) == 4
    assert {"Sequential.0", "Sequential.1"} <= set(found["modules"])
    top = contents["kernels"]["rows"][0]
    rates = [top[name] / top["running"] for name in ("flops", "nbytes")]
    assert [float(x) for x in found["kernel"][-2:]] == pytest.approx(rates, rel=0.01, abs=0.01)
    assert "tanh program.py:5" in found["details"] and "held past the barrier" in found["details"]
    lines = [line.strip() for line in TRAINING.splitlines()]
    assert found["sources"] == [line for line in lines if line in found["sources"]]
    assert lines[4] in found["sources"]
    calls = sorted(row["calls"] for row in contents["ops"]["rows"])
    assert found["shown"] == 10 < len(calls)
    assert found["rising"] == found["falling"][::-1] == calls


def test_the_timeline_zooms_and_describes_what_is_under_the_pointer(browse, training):
    found = browse(
        training,
        """
        const view = () => texts("#window")[0] + canvas.toDataURL();
        const whole = view();
        const changes = (act) => { const old = view(); act(); return view() !== old; };
        found.changes = [
          () => press("button", "+"),
          () => canvas.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" })),
          () => canvas.dispatchEvent(new WheelEvent("wheel", { deltaY: -100, ctrlKey: true })),
          () => press("button", "One step"),
        ].map(changes);
        found.tips = hoverEverywhere().join("\\n");
        press("button", "Whole run");
        found.isBack = view() === whole;
        """,
    )
    assert found["changes"] == [True] * 4 and found["isBack"]
    for expected in ("kernel, ", "an optimizer's step ended", "optimizer.step()", "iB at "):
        assert expected in found["tips"]


MARKUP = """</script><img src=x onerror="document.title='run'"><!--<script> &lt; $data é日😀"""
UNUSUAL = f"""\
import sys, threading, time, torch
text = sys.argv[1]
threading.current_thread().name = text
class Slow(torch.nn.Module):
    def forward(self, x):
        time.sleep(0.5)  # So that it is wide enough to point at.
        return x.exp().sum().item()  # {MARKUP}
model = torch.nn.Sequential()
model.add_module(text.replace(".", ""), Slow())
model(torch.ones(9000))
files = {{b"latin.py": b"# coding: latin-1\\nx = 1  # \\xe9", b"\\xff.py": b"\\n\\xff"}}
for name, source in files.items():
    with open(name, "wb") as file:
        file.write(source)
    exec(compile("\\ntorch.ones(3)", name, "exec"))
"""


def test_users_text_stays_text(browse, tmp_path):
    name = "<img src=x onerror=alert(1)> 'é\".py"
    found = browse(
        profile(tmp_path, UNUSUAL, MARKUP, name=name),
        """
        found.tips = hoverEverywhere().join();
        found.tags = [all("img").length, all("script").length];
        found.title = document.title;
        found.lines = all("#lines tbody tr").map(({ cells }) =>
          [cells[0].textContent, cells[1].textContent]);
        found.modules = texts("#modules td:first-child");
        found.kernels = texts("#kernels details").join();
        """,
    )
    assert found["tags"] == [0, 3]  # The probe, the data and the page's own script.
    assert found["title"].startswith("rushlight profile: ") and "</script><img" in found["title"]
    lines, module = dict(found["lines"]), "Sequential." + MARKUP.replace(".", "")
    assert lines[f"{name}:7"] == f"return x.exp().sum().item()  # {MARKUP}"
    assert (lines["latin.py:2"], lines["?.py:2"]) == ("x = 1  # é", "")
    assert module in found["modules"] and module in found["tips"]
    assert MARKUP in found["kernels"]


def test_a_program_with_no_ops_has_a_report(browse, tmp_path):
    found = browse(profile(tmp_path, "pass"), 'hoverEverywhere(); found.notes = texts(".note");')
    assert found["notes"].count("None in this run.") == 4
