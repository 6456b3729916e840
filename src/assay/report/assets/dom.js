// Building a page. A string always becomes a text node, never markup.
const data = JSON.parse(document.getElementById("data").textContent);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function fill(node, classes, parts) {
  if (classes.length) node.setAttribute("class", classes.join(" "));
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "css") Object.assign(node.style, value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...present(parts));
  return node;
}

// el("p.note", {id: "x"}, "text", child). The attributes are optional, and false or empty children are skipped.
function el(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, parts);
}

function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, parts);
}

const number = (value) => value.toLocaleString("en-US");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const MOMENT = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
const moment = (time) => MOMENT.format(new Date(time));

// The first row is the header. Columns that are empty below it are left out.
function table([header, ...rows]) {
  const kept = [...header.keys()].filter((index) => rows.some((row) => present([row[index]]).length));
  const head = el("tr", kept.map((index) => el("th", { scope: "col" }, header[index])));
  const body = rows.map((row) => el("tr", kept.map((index) => el("td", row[index]))));
  return el("div.scrolls", el("table", el("thead", head), el("tbody", body)));
}

const TONES = {
  pass: "good", better: "good", fixed: "good",
  fail: "bad", worse: "bad", broke: "bad",
  incomplete: "open", missing: "open", error: "open",
};
const SIGNS = { good: "✓", bad: "✕", open: "!", quiet: "–" };
const tone = (state) => TONES[state] ?? "quiet";

// With a sign, so that colour is never the only cue.
const badge = (state, text = state.replace("_", " ")) =>
  el(`span.badge.${tone(state)}`, { title: state }, `${SIGNS[tone(state)]} ${text}`.trim());

const section = (id, title, ...content) =>
  present(content).length > 0 && el("section", { id }, el("h2", title), content);
const card = (title, ...content) => el("div.card", title && el("h3", title), content);
const note = (...content) => el("p.note", content);
const folded = (title, ...content) => el("details", el("summary", title), content);
const pairs = (rows) => el("dl", rows.map(([name, value]) => [el("dt", name), el("dd.text", value)]));
