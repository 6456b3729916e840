// A run as a whole: its verdict, since when that has been so, and what lies behind it.
import { buttonLink, link, remember, scopeOf } from "./address.js";
import { caseLink, inputAndWhy } from "./cases.js";
import { intervalBar, intervalKey, swatch } from "./charts.js";
import { comparisonBadge, comparisonView } from "./comparison.js";
import { badge, card, caution, chooser, counted, el, folded, heading, later, moment, note, number, pairs, present, put, section, table, tone, verdictBadge } from "./dom.js";
import { HOLDOUT, casesAt, casesLink, devSlice, showText } from "./filters.js";
import { changedText, runLink, seriesText, timeAxis, trendChart, trendNotes, workflowCharts } from "./history.js";
import { perSystem, rulingText, scoresSection, showOf } from "./scores.js";
import { source } from "./source.js";

const MOST_WORST = 5;
const MOST_UNMET = 8;

export async function runScreen(place) {
  const scope = scopeOf(place);
  const [run, board] = await Promise.all([source.run(scope), source.board(scope)]);
  const isFanOut = run.systems.length > 1;
  run.systems.forEach((system, colour) => Object.assign(system, { colour, place: { ...scope, system: isFanOut ? system.name : null } }));
  const byUrgency = [...run.systems].sort((a, b) => Number(b.verdict === run.verdict) - Number(a.verdict === run.verdict));
  const compared = byUrgency.filter((system) => system.comparison);
  return {
    title: `${run.eval}: ${run.headline}`,
    trail: source.isApp ? [[{ eval: run.eval }, run.eval]] : [],
    content: [
      opening(run, board, scope),
      failures(run, byUrgency, board, scope),
      section("baseline", "Against the baseline", perSystem(compared,
        ({ name, comparison }) => [name, " ", comparisonBadge(comparison)],
        (system) => comparisonView(system.comparison, board, system.place, ["Baseline", "Now"]))),
      findings(run, board),
      scoresSection(run, byUrgency, board),
      section("history", "History", run.trend.points.length > 1 && historyCard(run, place), workflowCard(run)),
      section("about", "About this run", card(null, pairs(run.about.filter(([, value]) => value)))),
    ],
  };
}

function opening(run, board, scope) {
  const { since, trend, systems } = run;
  const hasChart = since?.first && trend.points.length > 1;
  return el(`header.verdict.${tone(run.verdict)}`,
    el("p.eyebrow", verdictBadge(run.verdict), el("span", moment(run.started_at))),
    heading(run.headline),
    el("p.context", run.context),
    since?.first && el("p.since", sinceText(since, trend.series)),
    run.cautions.map((text) => caution(text)),
    run.revealed && caution("This file shows the text of holdout cases. Keep it from those who tune the system."),
    el(hasChart && systems.length <= 3 ? "div.halves" : "div",
      hasChart && el("div", el("h4", seriesText(trend.series), systems.length > 1 && ` of ${since.system}`), trendChart(trend, { only: since.system, height: 190 })),
      el("div", systemsTable(systems, board), intervalKey(systems.map((system) => system.rate),
        { value: "measured", low: "margin of error", before: "baseline", limit: "required" }))),
    el("div.spread.wraps.actions", el("span.controls", actions(run, scope)), note(run.facts)));
}

function sinceText({ is_first: isFirst, runs, first, before, changed }, series) {
  const lastGood = before && ["The run before, on ", runLink(before.run, moment(before.at)), ", did not fail on it"];
  return [
    el("b", seriesText(series)),
    isFirst ? " began to fail in this run. " : [` has failed for ${runs} in a row, since `, runLink(first.run, moment(first.at)), ". "],
    lastGood && [lastGood, changed.length > 0 && `, and after that the ${changedText(changed)}`, "."],
  ];
}

function systemsTable(systems, board) {
  const known = (figure) => figure.value != null && figure.short;
  const ranked = [...systems].sort((a, b) => b.rate.value - a.rate.value);
  return el("ul.systems", ranked.map(({ name, verdict, rate, cost, latency, colour, place }) => el("li",
    el("p.name", systems.length > 1 && swatch(colour), el("b", name)),
    el("p", link({ ...place, view: "cases" }, el("span.large", rate.short)), el("span.note", " acceptable")),
    intervalBar(rate, colour),
    systems.length > 1 && verdictBadge(verdict),
    note(present([
      casesLink(board, { ...place, show: "failed", slice: devSlice(board) }, (text) => `${text} failing`),
      casesLink(board, { ...place, show: "failed", slice: HOLDOUT }, (text) => `${text} failing in the holdout`),
      rate.missing > 0 && `${number(rate.missing)} missing`,
      rate.before_text && `baseline ${rate.before_text}`,
      rate.corrected && `people would say ${rate.corrected.short}`,
      known(cost) && `${cost.short} an answer`,
      known(latency) && `typically ${latency.short}`,
    ]).map((fact, index) => [index > 0 && " · ", fact])))));
}

function actions(run, scope) {
  const [first, second] = run.systems.map(({ name }) => name);
  const other = run.baseline || run.previous;
  const sides = other ? { a: `${other}:${first}`, b: `${run.run_id}:${first}` } : { a: `${run.run_id}:${first}`, b: `${run.run_id}:${second}` };
  return [
    buttonLink({ ...scope, view: "cases" }, "All cases"),
    source.isApp && (other || second) && buttonLink({ view: "compare", eval: run.eval, ...sides }, "Compare"),
    source.mayLabel && run.has_criteria && buttonLink({ ...scope, view: "label" }, "Label answers"),
  ];
}

function failures(run, systems, board, scope) {
  const item = (system, state, text, filter, wording = (count) => `See the ${count}`) => el("li", badge(state, ""), el("span",
    systems.length > 1 && el("b", `${system.name}: `), text, " ", casesLink(board, { ...system.place, ...filter }, wording)));
  const filterOf = ({ rule, metric, slice, verdict }) => {
    if (rule === "boundary") return { show: verdict === "fail" ? "crossed" : "missing", slice: slice === "all" ? devSlice(board) : slice };
    const show = verdict !== "fail" ? "missing" : ["regression", "max_drop"].includes(rule) && metric === "pass_rate" ? "broke" : showOf(metric);
    return { slice: rule === "old_fault" ? "kind:regression" : slice, show: rule === "old_fault" ? "failed" : show };
  };
  const unmet = systems.flatMap((system) => [
    ...system.rulings.filter(({ verdict }) => ["fail", "incomplete"].includes(verdict)).map((r) => item(system, r.verdict, rulingText(r), filterOf(r))),
    ...system.causes.map((cause) => item(system, "missing", `${number(cause.count)} missing: ${cause.message}`, { show: "missing" }, (count) => `All with missing results: ${count}`)),
  ]);
  const place = { ...systems[0].place, show: "failed" };
  const worst = casesAt(board, place).slice(0, MOST_WORST);
  return section("failures", run.verdict === "pass" ? "Failures within the limits" : "What went wrong",
    unmet.length > 0 && card(null, el("ul.marked", unmet.slice(0, MOST_UNMET)),
      unmet.length > MOST_UNMET && folded(`${unmet.length - MOST_UNMET} more`, el("ul.marked", unmet.slice(MOST_UNMET)))),
    worst.length > 0 && card(systems.length > 1 ? `The worst cases of ${systems[0].name}` : "The worst cases",
      later(source.rows(scope, worst), (rows) => el("ul.worst", worst.map((index) =>
        el("li", caseLink(place, board.ids[index]), el("div", inputAndWhy(board, place, index, rows.get(board.ids[index]))))))),
      note(casesLink(board, place, (text) => `See all failing: ${text}`))));
}

function findings(run, board) {
  const item = ({ level, message, table: rows, sets, system }) => {
    const place = run.systems.find(({ name }) => name === system)?.place;
    return el("li", level === "warning" ? badge("incomplete", "") : el("span.badge.quiet", "i"),
      el("div", el("p.text", message), rows.length > 1 && table(rows),
        el("p.controls", sets.map((show) => casesLink(board, { ...place, show }, (text) => `${showText(show)}: ${text}`)))));
  };
  const items = run.findings.map(item);
  return section("findings", "Worth knowing", items.length > 0 && card(null, el("ul.marked", items.slice(0, 3)),
    items.length > 3 && folded(counted(items.length - 3, "further finding"), el("ul.marked", items.slice(3)))));
}

function historyCard(run, place) {
  const holder = el("div");
  const draw = (series) => put(holder, later(series === run.trend.series ? Promise.resolve(run.trend) : source.trend(scopeOf(place), series),
    (trend) => [trendChart(trend, {}), trendNotes(trend)]));
  const chosen = run.series.includes(place.series) ? place.series : run.trend.series;
  draw(chosen);
  return card(null, chooser("Figure", run.series.map((name) => [name, seriesText(name)]), chosen, (series) => {
    remember({ ...place, series });
    draw(series);
  }), holder);
}

function workflowCard({ workflow, trend }) {
  if (!workflow?.figures.length) return null;
  const axis = timeAxis([...trend.points, ...workflow.figures.flatMap((figure) => figure.points)]);
  return card("The scores beside the workflow", el("h4", seriesText(trend.series)),
    trendChart(trend, { axis, height: 150 }), workflowCharts(workflow, axis));
}
