// The sections that speak of the run as a whole.
const MOST_TILES = 6, MOST_WORST = 5, MOST_OPEN = 3;
const isFanOut = data.systems.length > 1;
const byUrgency = [...data.systems].sort((a, b) => (b.verdict === data.verdict) - (a.verdict === data.verdict));
const colourOf = (system) => data.systems.indexOf(system);
const verdictBadge = (system) => badge(system.verdict, data.words[system.verdict]);
const whose = (system) => isFanOut && el("b", `${system.name}: `);

// A card for each system, folded where there are many.
function perSystem(systems, title, content) {
  return systems.map((system, rank) => rank < MOST_OPEN
    ? card(title(system), content(system))
    : card(null, folded(title(system), content(system))));
}

function opening() {
  return el(`header.verdict.${tone(data.verdict)}`,
    el("p.eyebrow", badge(data.verdict, data.words[data.verdict]), el("span", moment(data.started_at))),
    el("h1", { tabindex: -1 }, data.headline),
    el("p.context", data.context),
    data.cautions.map((text) => el("p.caution", text)),
    data.revealed && el("p.caution", "This file shows the text of holdout cases. Keep it from those who tune the system."),
    el("div.tiles", byUrgency.slice(0, MOST_TILES).map(tile)),
    el("div.spread.wraps",
      note(data.facts, data.systems.length > MOST_TILES && ` · all ${data.systems.length} systems are under Scores`),
      intervalKey(data.systems.map((system) => system.rate),
        { value: "measured", low: "margin of error", before: "baseline", limit: "required" })));
}

function tile(system) {
  const { rate, cost, latency } = system;
  return el("div.tile",
    el("p.spread", el("b", system.name), isFanOut && verdictBadge(system)),
    el("p.spread.wraps", el("span", el("span.large", rate.short), " acceptable"),
      rate.before_text && el("span.note", `baseline ${rate.before_text}`)),
    intervalBar(rate, colourOf(system)),
    note(present([
      counted(rate.n, "case"),
      rate.missing > 0 && `${number(rate.missing)} missing`,
      rate.corrected && `people would say ${rate.corrected.short}`,
      cost.value != null && `${cost.short} an answer`,
      latency.value != null && `typically ${latency.short}`,
    ]).map((fact) => fact.replaceAll(" ", "\u00a0")).join(" · ")));
}

function failures() {
  const unmet = byUrgency.flatMap((system) => [
    ...system.rulings.filter((ruling) => ["fail", "incomplete"].includes(ruling.verdict)).map((ruling) =>
      el("li", badge(ruling.verdict, ""), el("span", whose(system), rulingText(ruling)))),
    ...system.causes.map((cause) =>
      el("li", badge("missing", ""), el("span", whose(system), `${number(cause.count)} missing: ${cause.message}`))),
  ]);
  const worst = [...cases.details.keys()].filter((index) => has(index, "failed")).slice(0, MOST_WORST);
  return section("failures", data.verdict === "pass" ? "Failures within the limits" : "What went wrong",
    unmet.length > 0 && card(null, el("ul.marked", unmet.slice(0, 8)),
      unmet.length > 8 && folded(`${unmet.length - 8} more`, el("ul.marked", unmet.slice(8)))),
    worst.length > 0 && card(`${number(cases.failing)} of ${counted(cases.total, "case")} had a failing answer`,
      el("ul.worst", worst.map((index) => el("li", caseLink(cases.ids[index]),
        el("div", el("p", shortened(inputOf(index), 200)), el("p.why", shortened(whyOf(index), 300)))))),
      cases.failing > worst.length && note(filterLink("failed", "See all failing cases"))));
}

const rulingText = (ruling) => ruling.reason + (ruling.within_noise ? " (within noise)" : "");

function comparisons() {
  const title = ({ name, comparison: { verdict } }) =>
    [name, " ", badge(verdict, verdict === "inconclusive" ? "no clear change" : verdict)];
  return section("baseline", "Against the baseline",
    perSystem(byUrgency.filter((system) => system.comparison), title, ({ comparison }) => [
      el("p", comparison.text),
      table(comparison.table),
      comparison.moved.map(({ word, ids, count }) => el("p.ids", badge(word, `${number(count)} ${word}`),
        ids.map(caseLink), count > ids.length && filterLink(word, "see all"))),
      el("h4", "What differs"),
      comparison.changes.length ? comparison.changes.map(change) : note("Nothing in how the two were set up."),
    ]));
}

function change({ text, diff }) {
  const lineOf = (line) => el(`span.${{ "+": "good", "-": "bad" }[line[0]] ?? "context-line"}`, line);
  return [el("p", text), diff && el("pre.diff", diff.split("\n").map(lineOf))];
}

function findings() {
  return section("findings", "Worth knowing", data.findings.length > 0 && card(null,
    el("ul.marked", data.findings.map(({ level, message, table: rows }) =>
      el("li", level === "warning" ? badge("incomplete", "") : el("span.badge.quiet", "i"),
        el("div", el("p.text", message), rows.length > 1 && table(rows)))))));
}

function scores() {
  const title = (system) => [system.name, " ", verdictBadge(system)];
  return section("scores", "Scores", intervalKey(data.systems.flatMap((system) => system.metrics),
    { value: "measured", low: "95% interval", before: "baseline", limit: "limit" }), isFanOut && systemsCard(), costCard(),
    perSystem(byUrgency, title, (system) => [
      metricsTable(system, system.metrics),
      system.metrics.some((metric) => metric.corrected) &&
        note("“People would say” corrects the judge’s rate by how it differed from people’s labels."),
      slicesTable(system),
      repeatsTable(system),
      system.further.length > 0 && folded("Further metrics", metricsTable(system, system.further)),
      system.rulings.length > 0 && folded(`All rulings of the gate (${system.rulings.length})`,
        table([["Ruling", "Needs", "Why"], ...system.rulings.map((r) => [badge(r.verdict), r.needs, rulingText(r)])])),
      system.served_models.length > 0 && note(`Served by ${system.served_models.join(", ")}`),
    ]));
}

const figureText = (figure) => el("span.figure", figure.text);

function systemsCard() {
  const ranked = [...data.systems].sort((a, b) => b.rate.value - a.rate.value);
  const known = (figure) => figure.value != null && figure.short;
  return card("Systems side by side", table([
    ["System", "Pass rate", intervalScale(), "Cost per case", "Typical time", "Verdict"],
    ...ranked.map((s) =>
      [s.name, figureText(s.rate), intervalBar(s.rate, colourOf(s)), known(s.cost), known(s.latency), verdictBadge(s)]),
  ]));
}

function costCard() {
  const points = data.systems.filter(({ rate, cost }) => rate.value != null && cost.value != null).map((s) => ({
    x: s.cost.value, y: s.rate.value, low: s.rate.low, high: s.rate.high, name: s.name, colour: colourOf(s),
    title: `${s.name}: ${s.rate.text} at ${s.cost.short}`, joined: data.frontier.includes(s.name),
  }));
  return points.length > 1 && card("Quality against cost",
    scatterChart("Pass rate against cost per case", points, dollars, percentTick),
    note("Pass rate against cost per case. The dashed line links the systems that no cheaper one matches."));
}

function metricsTable(system, metrics) {
  return table([
    ["Metric", "Now", intervalScale(), "People would say", "Baseline", "Cases", "Missing", "Gate"],
    ...metrics.map((metric) => [
      [el("code", metric.name), metric.meaning && note(metric.meaning)],
      figureText(metric),
      metric.is_rate && intervalBar(metric, colourOf(system)),
      metric.corrected && [figureText(metric.corrected), note(`from ${counted(metric.corrected.n, "label")}`)],
      metric.before_text,
      number(metric.n),
      metric.missing > 0 && number(metric.missing),
      metric.rulings.map((ruling) => [badge(ruling.verdict, ruling.needs), " "]),
    ]),
  ]);
}

function slicesTable(system) {
  return system.slices.length > 0 && [
    el("h4", "By slice, weakest first"),
    table([["Slice", "Pass rate", intervalScale(), "Cases", "Missing"], ...system.slices.map((slice) => [
      slice.name, figureText(slice), intervalBar(slice, colourOf(system)), number(slice.n),
      slice.missing > 0 && number(slice.missing)])]),
    system.slices_left_out > 0 &&
      note(`${counted(system.slices_left_out, "stronger slice")} left out: `, showCommand()),
  ];
}

function repeatsTable(system) {
  return system.repeats.length > 0 && [
    el("h4", "When asked k times"),
    table([["k", "Passes every time (pass^k)", intervalScale(), "Passes at least once (pass@k)"],
      ...system.repeats.map(({ k, every, some }) =>
        [k, figureText(every), intervalBar(every, colourOf(system)), figureText(some)])]),
  ];
}
