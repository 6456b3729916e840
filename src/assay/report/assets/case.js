// One case: what was asked, and each system's answers side by side.
function caseView(id) {
  const index = indexOfCase.get(id);
  const detail = cases.details[index];
  const position = matching.indexOf(index);
  const neighbour = (step, rel, text) => position >= 0 && position + step in matching
    && el("a", { href: caseAddress(cases.ids[matching[position + step]]), rel }, text);
  const isCut = detail?.cut || detail?.answers.some((answer) => answer.cut || answer.scores.some((score) => score.cut));
  return [
    el("p.spread.paging", el("a", { href: "#cases" }, "← All cases"),
      el("span.controls", neighbour(-1, "prev", "Previous case"), neighbour(1, "next", "Next case"))),
    el("h1", { tabindex: -1 }, id),
    note(cases.labels[index]?.join(", ")),
    data.cautions.map((text) => el("p.caution", text)),
    !detail && el("p.caution", "This file does not have the text of this case. To see it: ", showCommand(id)),
    isCut && el("p.caution", "Long texts and lists are cut short here. To see them whole: ", showCommand(id)),
    detail && card(null, detail.hidden ? note(HIDDEN) : [pairs(detail.fields), detail.attachments?.map(attachmentView)]),
    index != null && el("div.columns", data.systems.map((system, column) => el("div",
      el("h2.spread", system.name, el("span.outcome", outcomeCell(index, cases.systems[column]))),
      el(isFanOut ? "div" : "div.columns",
        alike(detail?.answers.filter((answer) => answer.system === column) ?? []).map(answerCard))))),
  ];
}

function attachmentView({ name, url, key }) {
  if (!url) return note(`${name} is not in this file. The store has it as ${key}.`);
  return el("figure.attachment", url.startsWith("data:image/") && el("img", { src: url, alt: name }),
    el("figcaption", el("a", { href: url, download: name }, name)));
}

// Trials that gave the same answer with the same scores are shown once, and failing ones first.
function alike(answers) {
  const groups = new Map();
  for (const answer of [...answers].sort((a, b) => a.trial - b.trial)) {
    const { trial, cost, latency, ...content } = answer;
    const isPartlySeen = answer.cut || !("output" in answer || "error" in answer);
    const key = JSON.stringify(isPartlySeen ? answer : content);
    groups.set(key, [...(groups.get(key) ?? []), answer]);
  }
  return [...groups.values()].sort(([a], [b]) => (b.outcome === "fail") - (a.outcome === "fail"));
}

function answerCard(trials) {
  const [answer] = trials;
  const span = (name, format) => answer[name] != null
    && [...new Set(extent(trials.map((trial) => trial[name] ?? answer[name])).map(format))].join(" to ");
  const listed = (title, rows) => rows && folded(`${title} (${rows.length})`, pairs(rows));
  const long = (title, text) => text && folded(title, el("p.text", text));
  return el("article.card",
    el("p.spread", badge(answer.outcome, answer.status === "truncated" ? "cut off" : undefined),
      el("span.note", `${trials.length > 1 ? "trials" : "trial"} ${trials.map(({ trial }) => trial).join(", ")}`)),
    answer.error && el("p.caution.text", answer.error),
    answer.output === "" ? note("The answer has no text.") : answer.output && el("p.text.output", answer.output),
    el("ul.marked.scores", answer.scores.filter((s) => s.status !== "not_applicable" || s.reason).map(scoreItem)),
    listed("Sources", answer.context), listed("Tool calls", answer.tool_calls), listed("Conversation", answer.messages),
    long("Thinking, which is not scored", answer.thinking), long("State", answer.state), long("Confidence", answer.confidence),
    note(present([answer.served_model, span("latency", (s) => `${+s.toPrecision(2)} s`), span("cost", dollars)]).join(" · ")));
}

function scoreItem({ scorer, role, status, value, reason, checklist, details }) {
  const about = [!["pass", "fail"].includes(status) && status.replace("_", " "), role !== "hard" && role,
    value != null && value !== 0 && value !== 1 && `${+value.toPrecision(3)}`];
  const checked = ({ verdict, text, reason: why }) => el("li",
    typeof verdict === "boolean" ? badge(verdict ? "pass" : "fail", "") : el("span.badge.quiet", verdict || "–"),
    el("div", el("p.text", text), why && el("p.note.text", why)));
  return el("li", badge(status, ""), el("div",
    el("p", el("code", scorer), " ", el("span.note", present(about).join(" · "))),
    reason && el("p.text", reason),
    checklist && el("ul.marked.checklist", checklist.map(checked)),
    details && folded("Details", pairs(details))));
}
