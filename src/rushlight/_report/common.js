"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

// Strings become text nodes. Nothing on this page is ever parsed as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const note = (text) => element("p", { className: "note" }, text);
const count = (number) => number.toLocaleString("en-US");
const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;
const threeDigits = (number) => number.toFixed(number >= 100 ? 0 : number >= 10 ? 1 : 2);

function scaled(number, base, units) {
  let at = 0;
  for (; Math.abs(number) >= base && at < units.length - 1; at++) number /= base;
  return `${at ? threeDigits(number) : Math.round(number)} ${units[at]}`;
}

const duration = (nanoseconds) => scaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"]);
const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB"]);

function painted(className, name) {
  const made = element("span", { className });
  made.style.background = `var(--${name})`;
  return made;
}

// A stacked bar, whose full width stands for `whole`.
function segments(times, names, whole) {
  return names.map((name) => {
    const part = painted("", name);
    part.style.width = `${(100 * times[name]) / (whole || 1)}%`;
    return part;
  });
}

const shortPlace = (at) => `${data.places[at].file.split(/[\\/]/).pop()}:${data.places[at].line}`;
const sourceOf = (at) => element("code", {}, data.places[at].source);

function placeOf(at) {
  const { file, line, function: inside } = data.places[at];
  const title = `${file}, line ${line}, in ${inside}`;
  return element("span", { className: "place", title }, shortPlace(at));
}
