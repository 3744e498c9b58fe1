// The timeline: a track for each thread, one for kernels and one for memory, on one canvas.

const ROW = 17, AXIS = 22, TITLE = 19, MEMORY = 52, DEEPEST = 24, NARROWEST = 1000;
const KINDS = {
  module: ["module", colour("module")],
  range: ["range", colour("range")],
  backward: ["backward", colour("backward")],
  op: ["op", colour("recording")],
  barrier: ["barrier", colour("planning")],
  compile: ["compiling", colour("compiling")],
  kernel: ["kernel", colour("running")],
};
const [TEXT, FAINT, RULE, SHADE] = ["text", "faint", "rule", "shade"].map(colour);

// Put each span one row below the span that contains it.
function inRows(spans) {
  const rows = [], open = [];
  for (const [start, length, kind, name, place] of spans) {
    while (open.length && open.at(-1) <= start) open.pop();
    const span = { start, length, kind, name: data.timeline.names[name], place };
    (rows[Math.min(open.length, DEEPEST)] ??= []).push(span);
    open.push(start + length);
  }
  return rows;
}

class Timeline {
  constructor(canvas) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
    let top = AXIS;
    this.tracks = data.timeline.tracks.map(({ name, spans }) => {
      const track = { name, top, rows: inRows(spans) };
      top += TITLE + ROW * track.rows.length + 4;
      return track;
    });
    this.memoryTop = top;
    this.height = top + TITLE + MEMORY;
    canvas.style.height = `${this.height}px`;
    this.listen();
    this.show(0, data.wall);
  }

  show(start, length) {
    this.length = Math.min(Math.max(length, NARROWEST), data.wall);
    this.start = Math.min(Math.max(start, 0), data.wall - this.length);
    byId("window").textContent = `${duration(this.length)} from ${duration(this.start)}`;
    this.draw();
  }

  zoom(factor, x = this.width / 2) {
    const length = Math.max(this.length / factor, NARROWEST);
    this.show(this.timeAt(x) - (length * x) / this.width, length);
  }

  move(pixels) { this.show(this.timeAt(pixels), this.length); }
  timeAt(x) { return this.start + (x * this.length) / this.width; }
  xOf(time) { return ((time - this.start) * this.width) / this.length; }

  draw() {
    const { canvas, pen } = this;
    this.width = canvas.clientWidth;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    pen.textBaseline = "middle";
    this.drawAxis();
    for (const { name, top, rows } of this.tracks) {
      this.drawTitle(name, top);
      rows.forEach((row, depth) => this.drawRow(row, top + TITLE + ROW * depth));
    }
    this.drawMemory();
  }

  drawAxis() {
    const { pen } = this, least = (this.length * 110) / this.width;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((factor) => power * factor >= least);
    const [unit, name] = this.start + this.length > 2e9 ? [1e9, "s"] : [1e6, "ms"];
    const digits = Math.max(0, Math.ceil(Math.log10(unit / step) - 1e-9));
    for (let at = Math.ceil(this.start / step); at * step < this.start + this.length; at++) {
      const x = Math.round(this.xOf(at * step));
      pen.fillStyle = RULE;
      pen.fillRect(x, 0, 1, this.height);
      pen.fillStyle = FAINT;
      pen.fillText(`${((at * step) / unit).toFixed(digits)} ${name}`, x + 5, AXIS / 2);
    }
  }

  drawTitle(text, top) {
    this.pen.fillStyle = SHADE;
    this.pen.fillRect(0, top, this.width, TITLE - 2);
    this.pen.fillStyle = FAINT;
    this.pen.fillText(text, 5, top + TITLE / 2);
  }

  drawRow(row, top) {
    const { pen } = this;
    let covered = 0;
    for (const span of row) {
      const left = Math.max(this.xOf(span.start), 0);
      const right = Math.min(this.xOf(span.start + span.length), this.width);
      if (left > this.width) break;
      if (right <= covered) continue;
      const width = right - left;
      covered = Math.max(right, left + 0.5);
      pen.fillStyle = KINDS[span.kind][1];
      pen.fillRect(left, top, width > 3 ? width - 1 : Math.max(width, 0.5), ROW - 1);
      if (width > 30) {
        pen.fillStyle = TEXT;
        pen.fillText(this.fitted(span, width - 8), left + 3, top + ROW / 2);
      }
    }
  }

  // The end of a module's path says more than its start.
  fitted({ name, kind }, width) {
    const room = Math.floor((name.length * width) / this.pen.measureText(name).width);
    if (room >= name.length) return name;
    const kept = Math.max(room - 2, 1);
    return kind === "module" ? `…${name.slice(-kept)}` : `${name.slice(0, kept)}…`;
  }

  drawMemory() {
    const { pen } = this, { points, peak } = data.memory;
    const yOf = (bytes) => this.height - ((MEMORY - 2) * bytes) / (peak || 1);
    this.drawTitle(`Memory held by tensors: peak ${size(peak)}`, this.memoryTop);
    pen.fillStyle = colour("memory");
    pen.beginPath();
    points.forEach(([time, highest, after], at) => {
      const next = points[at + 1]?.[0] ?? data.wall;
      const left = this.xOf(time), right = Math.min(this.xOf(next), this.width);
      if (right < 0 || left > this.width) return;
      pen.rect(left, yOf(highest), 1, MEMORY);
      pen.rect(Math.max(left, 0), yOf(after), right - Math.max(left, 0), MEMORY);
    });
    pen.fill();
  }

  spanAt(x, y) {
    const track = this.tracks.findLast(({ top }) => top <= y);
    const row = track?.rows[Math.floor((y - track.top - TITLE) / ROW)] ?? [];
    const within = (slack) => row.find(({ start, length }) =>
      start <= this.timeAt(x + slack) && this.timeAt(x - slack) <= start + length);
    return within(0) ?? within(2);
  }

  describe(x, y) {
    if (y > this.memoryTop) {
      const point = data.memory.points.findLast(([time]) => time <= this.timeAt(x));
      return [`${size(point?.[2] ?? 0)} at ${duration(this.timeAt(x))}`];
    }
    const span = this.spanAt(x, y);
    if (!span) return [];
    const facts = `${KINDS[span.kind][0]}, ${duration(span.length)}, ${shortPlace(span.place)}`;
    return [element("b", {}, span.name), element("div", {}, facts), sourceOf(span.place)];
  }

  hover(event) {
    const tip = byId("tip"), parts = this.describe(event.offsetX, event.offsetY);
    tip.replaceChildren(...parts);
    tip.hidden = !parts.length;
    tip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - 480), 0)}px`;
    tip.style.top = `${event.clientY + 16}px`;
  }

  listen() {
    const on = (name, handle) => this.canvas.addEventListener(name, handle, { passive: false });
    on("pointerdown", (event) => this.canvas.setPointerCapture(event.pointerId));
    on("pointermove", (event) => (event.buttons ? this.move(-event.movementX) : this.hover(event)));
    on("pointerleave", () => (byId("tip").hidden = true));
    on("dblclick", (event) => {
      const span = this.spanAt(event.offsetX, event.offsetY);
      if (span) this.show(span.start - span.length / 20, span.length * 1.1);
      else this.zoom(4, event.offsetX);
    });
    on("wheel", (event) => {
      // A plain vertical scroll is left to the page. Browsers report a pinch as Ctrl+scroll.
      if (event.ctrlKey || event.metaKey) this.zoom(1.005 ** -event.deltaY, event.offsetX);
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.move(event.deltaX);
      else return;
      event.preventDefault();
    });
    on("keydown", ({ key }) => {
      if (key === "+" || key === "-") this.zoom(key === "+" ? 2 : 0.5);
      if (key === "ArrowLeft" || key === "ArrowRight") this.move(key === "ArrowLeft" ? -80 : 80);
    });
    byId("zoom-in").onclick = () => this.zoom(2);
    byId("zoom-out").onclick = () => this.zoom(0.5);
    byId("zoom-all").onclick = () => this.show(0, data.wall);
    byId("zoom-step").onclick = () => this.show(...data.timeline.step);
    byId("zoom-step").hidden = !data.timeline.step;
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }
}

new Timeline(document.querySelector("canvas"));
byId("left-out").textContent = data.timeline.note + data.memory.note;
byId("legend").append(...Object.values(KINDS).map(([name, fill]) => {
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = fill;
  return element("span", {}, swatch, name);
}));
