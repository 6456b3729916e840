// What was asked and what was answered, for reading and for labelling alike.
import { extent } from "./charts.js";
import { badge, caution, counted, dollars, el, folded, leftOut, note, pairs, present } from "./dom.js";
import { source } from "./source.js";

const MARKDOWN_TAGS = new Set("p ul ol li blockquote pre code strong em s br hr table thead tbody tr th td".split(" "));
const SPEAKERS = new Map(Object.entries({ user: "User", assistant: "Assistant", system: "Instructions", developer: "Instructions" }));
const FIELD_NAMES = new Map(Object.entries({
  expected: "A known good answer", goal: "What the user wanted", turns: "The user’s further messages",
  key_points: "Points to make", expected_tools: "Expected calls", expected_state: "Expected end state",
}));

function markdownNode(node) {
  if (typeof node === "string") return node;
  const [tag, nodes, more] = node;
  const children = nodes.map(markdownNode);
  if (tag === "a") {
    // The address is written out, since a reader must see where an answer sends people.
    const address = /^(https?:\/\/|mailto:)/i.test(more) ? el("a", { href: more, rel: "noopener noreferrer", target: "_blank" }, more) : more;
    return nodes[0] === more ? address : [children, el("span.address", " (", address, ")")];
  }
  if (/^h\d$/.test(tag)) return el("p.title", children);
  const made = el(MARKDOWN_TAGS.has(tag) ? tag : "span", { start: more }, children);
  return tag === "table" ? el("div.scrolls", made) : made;
}

function written(text, tree) {
  if (!tree) return el("div.text", text);
  const [shown, plain] = [el("div.markdown", tree.map(markdownNode)), el("div.text", { hidden: "" }, text)];
  const toggle = el("button.small", { type: "button", onclick() {
    [shown.hidden, plain.hidden] = [plain.hidden, shown.hidden];
    toggle.textContent = shown.hidden ? "Show formatted" : "Show as written";
  } }, "Show as written");
  return [shown, plain, toggle];
}

function conversation(steps) {
  return el("ol.conversation", steps.map((step) => {
    if (step.left_out) return el("li", leftOut(step));
    if (step.text != null) {
      return el(step.role === "user" ? "li.user" : "li", el("p.speaker", SPEAKERS.get(step.role) ?? step.role), written(step.text, step.tree));
    }
    return el("li.call", el("p.speaker", step.call ? "Called a tool" : "A result whose call is not known"),
      step.call && el("pre.text", step.call), step.result != null && el("pre.text.result", `→ ${step.result}`));
  }));
}

function attachmentView({ name, media_type: type, sha256 }) {
  const url = source.attachment(sha256);
  if (!url) return note(`${name} is not in this file. The store has it as attachments/${sha256}.`);
  const opens = source.isApp ? { target: "_blank", rel: "noopener" } : { download: name };
  return el("figure.attachment", type.startsWith("image/") && el("img", { src: url, alt: name }),
    el("figcaption", el("a", { href: url, ...opens }, name)));
}

export function askedView({ input, fields, attachments }) {
  const isOneMessage = input.length === 1 && input[0].role === "user";
  return [
    el("div.asked", isOneMessage ? written(input[0].text, input[0].tree) : conversation(input)),
    attachments.map(attachmentView),
    fields.length > 0 && pairs(fields.map((field) => (field.left_out ? field : [FIELD_NAMES.get(field[0]) ?? field[0], field[1]]))),
  ];
}

export function outputView({ output, tree, error }) {
  return [
    error && el("p.caution.text", error),
    output != null && (output.trim() ? el("div.output", written(output, tree)) : note("The answer has no text.")),
  ];
}

/** All that came with an answer. `wrap` gets each part's title and content. */
export function backgroundView({ sources, steps, state, thinking, confidence }, wrap) {
  const size = (items) => items.reduce((sum, item) => sum + (item.left_out ?? 1), 0);
  const cited = sources?.filter((each) => each.is_cited).length;
  const long = (title, text) => text && wrap(title, el("p.text", text));
  return [
    steps && wrap(`Conversation and tools (${counted(size(steps), "step")})`, conversation(steps)),
    sources && wrap(`${counted(size(sources), "source")}${cited ? `, ${cited} cited` : ""}`, el("ol.sources", sources.map((each) =>
      each.left_out ? el("li", leftOut(each))
        : el(each.is_cited ? "li.cited" : "li", el("p.speaker", each.id, each.is_cited && el("span.badge.marked-source", "cited")), el("p.text", each.text))))),
    long("How things stood afterwards", state), long("Thinking, which is not scored", thinking), long("Confidence", confidence),
  ];
}

/** The trials that gave one and the same answer, with its scores. */
export function answerCard(trials) {
  const [answer] = trials;
  const span = (name, format) => answer[name] != null
    && [...new Set(extent(trials.map((trial) => trial[name] ?? answer[name])).map(format))].join(" to ");
  const outcome = answer.outcome ?? (answer.status === "error" ? "error"
    : answer.scores.some(({ status, role }) => status === "fail" && role !== "measure") ? "fail" : "not judged");
  return el("article.card",
    el("p.spread", badge(outcome, answer.status === "truncated" ? "cut off" : undefined),
      answer.trial != null && el("span.note", `${trials.length > 1 ? "trials" : "trial"} ${trials.map(({ trial }) => trial).join(", ")}`)),
    outputView(answer),
    el("ul.marked.scores", answer.scores.filter(({ status, reason }) => status !== "not_applicable" || reason).map(scoreItem)),
    backgroundView(answer, folded),
    note(present([answer.served_model, span("latency", (s) => (s < 1 ? `${Math.ceil(s * 1000)} ms` : `${+s.toPrecision(2)} s`)), span("cost", dollars)]).join(" · ")));
}

function scoreItem({ scorer, role, status, value, reason, checklist, details }) {
  const about = [!["pass", "fail"].includes(status) && status.replace("_", " "), role !== "hard" && role,
    value != null && value !== 0 && value !== 1 && `${+value.toPrecision(3)}`];
  const checked = (item) => el("li", leftOut(item) || [
    typeof item.verdict === "boolean" ? badge(item.verdict ? "pass" : "fail", "") : el("span.badge.quiet", item.verdict || "–"),
    el("div", el("p.text", item.text), item.reason && el("p.note.text", item.reason))]);
  return el("li", badge(status, ""), el("div",
    el("p", el("code", scorer), " ", el("span.note", present(about).join(" · "))),
    reason && el("p.text", reason),
    checklist && el("ul.marked.checklist", checklist.map(checked)),
    details && folded("Details", pairs(details))));
}

export const cutNotice = (id) => caution("Long texts and lists are cut short here. ", source.elsewhere(id));
