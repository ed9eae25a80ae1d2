// Building the page. Every string becomes a text node, so no name from a trace is ever markup.

function fill(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else node.setAttribute(key, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

const element = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

const shape = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const replace = (node, ...children) => fill((node.replaceChildren(), node), {}, children);

const hint = (text) => element("p", { class: "hint" }, text);

const notice = (kind, heading, text) =>
  element("p", { class: `notice ${kind}` }, element("b", {}, heading), text);

const color = (name) => `var(--${name})`;

/** `entries` are [colour name, label]. */
const legend = (entries) =>
  element("div", { class: "legend" }, entries.map(([name, label]) =>
    element("span", {}, element("span", { class: "swatch", style: `background:${color(name)}` }), label)));

/** Adds a card to the page, and to the contents if it has a heading. */
function addSection(id, heading, ...children) {
  document.getElementById("main").append(
    element("section", { id }, heading && element("h2", {}, heading), children));
  if (heading) document.getElementById("contents").append(element("a", { href: `#${id}` }, heading));
}

function inBestUnit(value, base, units) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit < units.length - 1; unit++) value /= base;
  const size = Math.abs(value);
  return `${value.toFixed(unit === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2)} ${units[unit]}`;
}

const time = (micros) => inBestUnit(micros * 1000, 1000, ["ns", "µs", "ms", "s"]);
const signedTime = (micros) => (micros < 0 ? "" : "+") + time(micros);
const bytes = (count) => inBestUnit(count, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const whole = (count) => count.toLocaleString("en");
const percent = (part, all) => `${all > 0 ? ((100 * part) / all).toFixed(part < all / 10 ? 1 : 0) : 0}%`;
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
