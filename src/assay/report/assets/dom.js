// Building a page. A string always becomes a text node, never markup.

/** @param {any[]} children */
export const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/**
 * @template {HTMLElement | SVGElement} T
 * @param {T} node
 * @param {string[]} classes
 * @param {any[]} parts
 */
function fill(node, classes, parts) {
  if (classes.length) node.setAttribute("class", classes.join(" "));
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "css") Object.assign(node.style, value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  for (const child of present(parts)) node.append(child);
  return node;
}

/**
 * As in el("p.note", {id: "x"}, "text", child). The attributes are optional, and false or empty children are skipped.
 * @param {string} selector
 * @param {any[]} parts
 */
export function el(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, parts);
}

/**
 * @param {string} selector
 * @param {any[]} parts
 */
export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, parts);
}

/** An input, a select, a button or a text area. */
export const control = (/** @type {string} */ selector, /** @type {any[]} */ ...parts) =>
  /** @type {HTMLInputElement} */ (el(selector, ...parts));

/**
 * @param {Element} holder
 * @param {any[]} content
 */
export const put = (holder, ...content) => holder.replaceChildren(...present(content));

export const number = (/** @type {number} */ value) => value.toLocaleString("en-US");
export const counted = (/** @type {number} */ count, /** @type {string} */ noun) =>
  `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const shortened = (/** @type {string} */ text, /** @type {number} */ length) =>
  text.length > length ? `${text.slice(0, length - 1)}…` : text;
export const dollars = (/** @type {number} */ amount) =>
  `$${amount.toLocaleString("en-US", { maximumSignificantDigits: 3 })}`;
const MOMENT = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const moment = (/** @type {string | number} */ time) => MOMENT.format(new Date(time));

/**
 * The first row is the header. Columns that are empty below it are left out. On a phone, a `stacks` table shows each
 * row as a block, with the header's words before its cells.
 * @param {any[][]} allRows
 */
export function table([header, ...rows], kind = "plain") {
  const kept = [...header.keys()].filter((index) => rows.some((row) => present([row[index]]).length));
  const label = (index) => typeof header[index] === "string" && header[index];
  const head = el("tr", kept.map((index) => el("th", { scope: "col" }, header[index])));
  const body = rows.map((row) => el("tr", kept.map((index) => el("td", { "data-label": label(index) }, row[index]))));
  return el("div.scrolls", el(`table.${kind}`, el("thead", head), el("tbody", body)));
}

const TONES = new Map(Object.entries({
  pass: "good", better: "good", fixed: "good",
  fail: "bad", worse: "bad", broke: "bad",
  incomplete: "open", missing: "open", error: "open",
}));
const SIGNS = { good: "✓", bad: "✕", open: "!", quiet: "–" };
const VERDICTS = { pass: "Passed", fail: "Failed", incomplete: "No verdict", ungated: "Measured only" };
export const tone = (/** @type {string} */ state) => TONES.get(state) ?? "quiet";

// With a sign, so that colour is never the only cue.
export const badge = (/** @type {string} */ state, text = state.replace("_", " ")) =>
  el(`span.badge.${tone(state)}`, { title: state }, `${SIGNS[tone(state)]} ${text}`.trim());
export const verdictBadge = (/** @type {string} */ verdict) => badge(verdict, VERDICTS[verdict]);

export const section = (id, title, ...content) =>
  present(content).length > 0 && el("section", { id }, el("h2", title), content);
export const card = (title, ...content) => el("div.card", title && el("h3", title), content);
export const note = (...content) => el("p.note", content);
export const caution = (...content) => el("p.caution", content);
export const folded = (title, ...content) => el("details", el("summary", title), content);
export const heading = (...content) => el("h1", { tabindex: -1 }, content);
export const leftOut = (item) => item.left_out && el("p.gap", `… ${number(item.left_out)} left out here …`);
export const pairs = (rows) =>
  el("dl", rows.map((row) => (row.left_out ? [el("dt"), el("dd", leftOut(row))] : [el("dt", row[0]), el("dd.text", row[1])])));

/**
 * @param {string} label
 * @param {any[][]} options Each is a value and its text.
 * @param {string} chosen
 * @param {(value: string) => void} onChange
 */
export function chooser(label, options, chosen, onChange) {
  const select = control("select", { "aria-label": label, onchange: () => onChange(select.value) },
    options.map(([value, text]) => el("option", { value }, shortened(text, 70))));
  select.value = chosen;
  return el("label.field", el("span", label), select);
}

/**
 * A part of a screen that may take a while. It fills itself in.
 * @template T
 * @param {Promise<T>} wanted
 * @param {(found: T) => any} draw
 */
export function later(wanted, draw) {
  const holder = el("div", { "aria-busy": "true" }, note("Loading…"));
  wanted.then(draw).catch((error) => caution(error.message)).then((content) => {
    put(holder, content);
    holder.removeAttribute("aria-busy");
  });
  return holder;
}
