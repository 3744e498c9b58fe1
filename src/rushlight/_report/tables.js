// The summary and the sortable tables.

const FIRST_ROWS = 10;
const PHASES = ["recording", "compiling", "running"];

// A column has a title, a value to sort by, and what to show for a row.
const numeric = (title, value, format) =>
  ({ title, value, className: "number", show: (row) => (value(row) ? format(value(row)) : "–") });
const textual = (title, value, show) => ({ title, value, className: "", show, rising: true });
const timeOf = (title, field) => numeric(title, (row) => row[field], duration);

function shareColumn(rows, field, phases) {
  const largest = Math.max(...rows.map((row) => row[field]));
  const show = (row) => {
    const title = `${percent(row[field], data.total[field])} of the total`;
    return element("div", { className: "bar", title }, ...segments(row, phases, largest));
  };
  return { title: "Share", value: (row) => row[field], className: "share", show };
}

const timeColumns = (rows) => [
  timeOf("Time", "time"),
  shareColumn(rows, "time", PHASES),
  timeOf("Recording", "recording"),
  timeOf("Compiling", "compiling"),
  timeOf("Running", "running"),
  numeric("Calls", (row) => row.calls, count),
];

function addTable(id, columns, caption) {
  const { rows, omitted } = data[id], section = byId(id);
  if (!rows.length) return section.append(note("None in this run."));
  const body = element("tbody", {});
  const more = element("button", { className: "more" }, `Show all ${count(rows.length)}`);
  let shown = FIRST_ROWS;

  function fill() {
    body.replaceChildren(...rows.slice(0, shown).map((row) => element("tr", {},
      ...columns.map(({ className, show }) => element("td", { className }, show(row))))));
    more.hidden = shown >= rows.length;
  }

  function sortBy({ value, rising }, heading) {
    const order = heading.getAttribute("aria-sort"), up = order ? order === "descending" : rising;
    for (const each of headings) each.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", up ? "ascending" : "descending");
    rows.sort((a, b) => (up ? 1 : -1) * ((value(a) > value(b)) - (value(a) < value(b))));
    fill();
  }

  const headings = columns.map((column) => {
    const button = element("button", { onclick: () => sortBy(column, heading) }, column.title);
    const heading = element("th", { className: column.className }, button);
    return heading;
  });
  more.onclick = () => {
    shown = rows.length;
    fill();
  };
  const first = columns.findIndex((column) => !column.rising);
  sortBy(columns[first], headings[first]);
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body);
  const leftOut = omitted ? ` Left out: the ${count(omitted)} cheapest rows.` : "";
  section.append(note(caption + leftOut), element("div", { className: "scroller" }, table), more);
}

function listOf(title, { rows, omitted }, show) {
  const items = rows.map((row) => element("li", {}, ...show(row)));
  if (omitted) items.push(element("li", {}, `and ${count(omitted)} more`));
  return items.length ? [element("h3", {}, title), element("ul", {}, ...items)] : [];
}

function kernelDetails({ name, kind, parts, ends, modules }) {
  const title = element("summary", {}, element("code", {}, name), " ", placeOf(parts.rows[0].place));
  return element("details", {}, title,
    ...listOf(`A ${kind} kernel, whose time is shared among`, parts, ({ op, place, share }) =>
      [`${percent(share, 1)} ${op} `, placeOf(place), " ", sourceOf(place)]),
    ...listOf("It ends by storing", ends, ({ op, place, why }) => [`${op} `, placeOf(place), `: ${why}`]),
    ...listOf("In the modules", modules, (path) => [path]));
}

function addSummary() {
  const { total, wall, facts } = data, names = [...PHASES, "other"];
  const meanings = {
    recording: "Python in ops and barriers",
    compiling: "plans that missed the cache",
    running: "kernels, and ops run on NumPy",
    other: "the rest of your program",
  };
  // Threads overlap, so their times may add up to more than the run's.
  const times = { ...total, other: Math.max(wall - total.time, 0) }, whole = Math.max(wall, total.time);
  document.title += `: ${data.command}`;
  byId("command").textContent = data.command;
  byId("facts").textContent = [`${duration(wall)} in all`, ...facts].join(" · ");
  byId("phase-bar").append(...segments(times, names, whole));
  byId("phases").append(...names.map((name) => element("div", { id: name },
    painted("swatch", name), element("b", {}, duration(times[name])), name,
    note(`${percent(times[name], whole)}: ${meanings[name]}`))));
}

const nameColumn = (title) => textual(title, (row) => row.name, (row) => element("code", {}, row.name));
const rate = (title, field) => numeric(title, (row) => row[field] / (row.running || Infinity), threeDigits);

addSummary();
addTable("lines", [
  textual("Line", (row) => shortPlace(row.place).replace(/\d+$/, (line) => line.padStart(9)), (row) => placeOf(row.place)),
  textual("Source", (row) => data.places[row.place].source, (row) => sourceOf(row.place)),
  ...timeColumns(data.lines.rows),
], "A line's time includes its share of each kernel, and its part of the backward pass.");
addTable("modules", [nameColumn("Module"), ...timeColumns(data.modules.rows)],
  "A module's time leaves out its children's.");
addTable("kernels", [
  textual("Kernel", (row) => row.name, kernelDetails),
  timeOf("Running", "running"),
  shareColumn(data.kernels.rows, "running", ["running"]),
  numeric("Runs", (row) => row.calls, count),
  numeric("Each", (row) => row.running / row.calls, duration),
  rate("GFLOP/s", "flops"),
  rate("GB/s", "nbytes"),
], "Open a kernel to see the ops and lines that it came from, and why it ends where it does.");
addTable("ops", [
  nameColumn("Op"),
  ...timeColumns(data.ops.rows),
  numeric("Unused", (row) => row.unused, count),
], "Unused counts the recorded calls that never ran, because nothing needed their results.");
