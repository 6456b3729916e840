// The case × system grid with its filters. A case is known by its index, and the worst has 0.
const cases = data.cases;
const PAGE = 50;
const HIDDEN = "A holdout case. Its text shows only in a report made with --reveal.";
const indexOfCase = new Map(cases.ids.map((id, index) => [id, index]));

const has = (index, column, systems = cases.systems) => systems.some((system) => system[column][index] > 0);
const caseAddress = (id) => `#case=${encodeURIComponent(id)}`;
const caseLink = (id) => el("a.id", { href: caseAddress(id) }, shortened(id, 60));
const dollars = (amount) => `$${amount.toLocaleString("en-US", { maximumSignificantDigits: 3 })}`;

function showCommand(id) {
  const quoted = id == null || /^[\w.:/-]+$/.test(id) ? id : `'${id.replaceAll("'", `'"'"'`)}'`;
  const words = ["assay show", data.run_id.slice(0, 8) + data.store_option, id?.startsWith("-") && "--", quoted];
  return el("code.command", present(words).join(" "));
}

function inputOf(index) {
  const detail = cases.details[index];
  return detail?.hidden ? HIDDEN : (detail?.fields[0][1] ?? "");
}

// The gravest reason among a case's answers, from a system that decided the verdict if there is one.
function whyOf(index) {
  const reasons = (cases.details[index]?.answers ?? []).flatMap((answer) => {
    const system = data.systems[answer.system];
    const reason = (text, weight) =>
      ({ text: (isFanOut ? `${system.name} · ` : "") + text, weight: weight + (system.verdict === data.verdict) });
    if (answer.status === "error") return [reason(answer.error ?? "no answer", 0)];
    if (answer.status === "truncated") return [reason("the answer was cut off", 2)];
    return answer.scores.filter(({ role, status }) => role !== "measure" && ["fail", "error"].includes(status)).map(
      ({ scorer, role, status, reason: why }) =>
        reason(`${scorer}: ${why ?? status}`, status === "error" ? 0 : role === "boundary" ? 4 : 2));
  });
  return reasons.sort((a, b) => b.weight - a.weight)[0]?.text ?? "";
}

const isAllPassed = (index, system) => system.passed[index] > 0 && !system.failed[index] && !system.missing[index];
const OUTCOMES = {
  all: ["All cases", () => true],
  failed: ["Failing", (index, systems) => has(index, "failed", systems)],
  crossed: ["Crossed a boundary", (index, systems) => has(index, "crossed", systems)],
  broke: ["Broke", (index, systems) => has(index, "broke", systems)],
  fixed: ["Fixed", (index, systems) => has(index, "fixed", systems)],
  unstable: ["Unstable", (index, systems) => systems.some((system) => system.passed[index] && system.failed[index])],
  differ: ["Systems differ", (index) => new Set(cases.systems.map((system) => isAllPassed(index, system))).size > 1],
  missing: ["Missing results", (index, systems) => has(index, "missing", systems)],
  passed: ["Passing", (index, systems) => systems.every((system) => isAllPassed(index, system))],
};

function chooser(label, options) {
  return el("select", { "aria-label": label, onchange: () => applyFilters() },
    options.map(([value, text]) => el("option", { value }, shortened(text, 60))));
}

const filters = {
  search: el("input", { type: "search", placeholder: "Search ids, inputs, answers", "aria-label": "Search", oninput: () => applyFilters() }),
  outcome: chooser("Outcome", Object.entries(OUTCOMES)
    .filter(([, [, test]]) => cases.ids.some((_, index) => test(index, cases.systems)))
    .map(([key, [text]]) => [key, text])),
  label: chooser("Tag", [["", "Any tag"], ...[...new Set(cases.labels.flat())].sort().slice(0, 1000).map((tag) => [tag, tag])]),
  system: chooser("System", [["", "Any system"], ...data.systems.map(({ name }, index) => [index, name])]),
};
const gridHolder = el("div.grid");
const gridStatus = el("span.note", { role: "status" });
const pager = (text, step) => el("button", { onclick: () => showPage(page + step) }, text);
const [previousPage, nextPage] = [pager("← Previous", -1), pager("Next →", 1)];
const searchable = [];
let matching = [], page = 0;

const filterLink = (outcome, text) => el("a", { href: "#cases", onclick() {
  Object.values(filters).forEach((filter) => (filter.value = ""));
  filters.outcome.value = outcome;
  applyFilters();
} }, text);

function textOf(index) {
  const { fields = [], answers = [] } = cases.details[index] ?? {};
  const said = answers.flatMap((answer) => [answer.output, answer.error, ...answer.scores.map((score) => score.reason)]);
  return (searchable[index] ??= [cases.ids[index], ...fields.map(([, text]) => text), ...said].join("\n").toLowerCase());
}

function applyFilters() {
  const [search, label] = [filters.search.value.trim().toLowerCase(), filters.label.value];
  const systems = filters.system.value ? [cases.systems[filters.system.value]] : cases.systems;
  const [, test] = OUTCOMES[filters.outcome.value || "all"];
  matching = [...cases.ids.keys()].filter((index) => test(index, systems)
    && (!label || cases.labels[index].includes(label)) && (!search || textOf(index).includes(search)));
  showPage(0);
}

function showPage(wanted) {
  page = wanted;
  const [start, end] = [page * PAGE, Math.min((page + 1) * PAGE, matching.length)];
  gridHolder.replaceChildren(table([
    ["Case", ...data.systems.map((system) => system.name), "Input, and why it failed"],
    ...matching.slice(start, end).map((index) => [
      [caseLink(cases.ids[index]), note(cases.labels[index].join(", "))],
      ...cases.systems.map((system) => outcomeCell(index, system)),
      index < cases.details.length
        ? [el("p", shortened(inputOf(index), 140)), el("p.why", shortened(whyOf(index), 160))]
        : note("Its text is not in this file."),
    ])]));
  gridStatus.textContent = end ? `${number(start + 1)}–${number(end)} of ${number(matching.length)}` : "No case matches.";
  [previousPage.disabled, nextPage.disabled] = [page === 0, end === matching.length];
}

function outcomeCell(index, system) {
  const [passed, failed, missing] = [system.passed[index], system.failed[index], system.missing[index]];
  const trials = passed + failed + missing;
  const state = failed ? "fail" : missing ? "missing" : passed ? "pass" : "not_applicable";
  const notes = { crossed: "boundary", broke: "broke", fixed: "fixed" };
  return [badge(state, trials > 1 ? `${failed || missing || passed} of ${trials} ${state}` : undefined), note(present([
    ...Object.keys(notes).map((column) => system[column][index] > 0 && notes[column]),
    failed > 0 && missing > 0 && `${missing} missing`]).join(", "))];
}

function gridSection() {
  applyFilters();
  const [detailed, listed] = [cases.details.length, cases.ids.length];
  return section("cases", "Cases, worst first",
    detailed < cases.total && el("p.caution",
      `To stay quick, this file has the text of the worst ${number(detailed)} of ${counted(cases.total, "case")}`,
      listed < cases.total ? `, and lists only the worst ${number(listed)}. ` : "; the rest are searched by id only. ",
      "The scores count every case. For any other: ", showCommand("CASE")),
    card(null,
      el("div.controls", filters.search, filters.outcome, filters.label.length > 1 && filters.label, isFanOut && filters.system),
      gridHolder,
      el("p.spread.paging", gridStatus, listed > PAGE && el("span.controls", previousPage, nextPage))));
}
