// All evals at a glance, and one eval over time.
import { addressOf, buttonLink, go, link } from "../../report/assets/address.js";
import { datedAxis, extent, lineChart, percentTick } from "../../report/assets/charts.js";
import { badge, card, caution, chooser, control, counted, el, folded, heading, moment, note, number, put, section, table, tone, verdictBadge } from "../../report/assets/dom.js";
import { seriesText, timeOf, trendChart, trendNotes, workflowCharts } from "../../report/assets/history.js";
import { source } from "../../report/assets/source.js";
import { ask } from "./api.js";

const JUDGE_STATES = {
  calibrated: ["pass", "Judge is trusted"], refused: ["fail", "Judge is not trusted"],
  uncalibrated: ["incomplete", "Judge is unchecked"], people: ["none", "People judge"], no_judge: ["none", "No judge"],
};
const ALERT_NAMES = {
  quality: "Quality has fallen", gate: "A requirement is missed", boundary: "A boundary was crossed", model_changed: "Another model answers",
  judge: "The judge is in doubt", cost: "Cost has risen", latency: "Answers are slower", errors: "Results are missing",
  missed_run: "A run did not happen", labels_stale: "The judge is due for a check", feedback: "More feedback from users",
  traffic_boundary: "A real answer crossed a boundary", traffic_quality: "Real answers have got worse", traffic_errors: "Trouble in real traffic",
  shutdown: "A model is being shut down",
};
const TRAFFIC_FILTERS = { traffic_boundary: "crossed", traffic_quality: "failed", traffic_errors: "errors", feedback: "feedback" };
const judgeBadge = ({ state }) => badge(JUDGE_STATES[state][0], JUDGE_STATES[state][1]);
const alertName = (kind) => ALERT_NAMES[kind] ?? kind;

export async function glanceScreen() {
  const evals = await ask("evals");
  const urgency = ({ latest, alerts }) => 2 * Number(alerts.length > 0) + Number(["fail", "incomplete"].includes(latest?.verdict));
  const tile = ({ name, latest, trend, alerts, judge, runs }) => el("article.card.glance",
    el("div.spread.wraps", el("h2", link({ eval: name }, name)), latest && link({ run: latest.run_id }, verdictBadge(latest.verdict))),
    latest ? [el("p", el("span.large", latest.rate), latest.rate && " acceptable", latest.systems.length > 1 && ` across ${latest.systems.length} systems`),
      latest.proviso && caution(latest.proviso), note(`Latest full run on ${moment(latest.at)} · ${counted(runs, "run")}`)]
      : note("No full run yet."),
    trend?.points.length > 1 && trendChart(trend, { height: 120, isBare: true }),
    el("p.controls", judgeBadge(judge), alerts.length ? [...new Set(alerts)].map((kind) => badge("fail", alertName(kind))) : badge("none", "No open alert")));
  return {
    title: "Evals",
    content: [heading("Evals"), evals.length ? el("div.columns", evals.sort((a, b) => urgency(b) - urgency(a)).map(tile))
      : card(null, el("p", "This store has no runs yet. Make one with ", el("code", "assay run eval.yaml"), ", and reload this page."))],
  };
}

export async function evalScreen(place) {
  const [view, days, workflow] = await Promise.all([ask("eval", place), ask("days", place), ask("workflow", place)]);
  const { name, latest, trend, alerts } = view;
  const dated = [...(trend?.points ?? []), ...days.map(({ day }) => ({ at: day })), ...workflow.figures.flatMap(({ points }) => points)];
  // One axis for all, so that a change in one chart can be found in the others.
  const axis = datedAxis(extent(dated.map(timeOf)));
  const isAlone = dated.length === trend?.points?.length && axis.xDomain[1] - axis.xDomain[0] < 3 * 864e5;
  const [lasting, ended] = [alerts.filter((alert) => !alert.ended_at), alerts.filter((alert) => alert.ended_at)];
  const change = (key) => (value) => go({ ...place, [key]: value });
  return {
    title: name,
    trail: [[{ eval: name }, name]],
    content: [
      el(`header.verdict.${tone(latest?.verdict)}`,
        el("p.eyebrow", latest && verdictBadge(latest.verdict), el("span", latest ? `Latest full run, ${moment(latest.at)}` : "No full run yet")),
        heading(name), latest && el("p.context", latest.reason), latest?.proviso && caution(latest.proviso),
        el("p.controls.actions", latest && buttonLink({ run: latest.run_id }, "Open this run"),
          (view.total > 1 || latest?.systems.length > 1) && buttonLink({ view: "compare", eval: name }, "Compare"),
          days.length > 0 && buttonLink({ view: "traffic", eval: name }, "Real requests"))),
      section("alerts", "Alerts", lasting.map(alertCard),
        ended.length > 0 && card(null, folded(`${counted(ended.length, "alert")} that ended`, ended.map(alertCard)))),
      section("trend", "Over time", trend?.points && card(null,
        el("div.controls", chooser("Figure", view.series.map((series) => [series, seriesText(series)]), trend.series, change("series")),
          trend.systems.length > 1 && chooser("System", [["", "All systems"], ...trend.systems.map((each) => [each, each])], place.system ?? "", change("system"))),
        trendChart(trend, { only: place.system, axis: isAlone ? undefined : axis, height: 280 }), trendNotes(trend)),
      days.length > 0 && trafficCard(name, days, axis),
      workflow.figures.length > 0 && card("The workflow", workflowCharts(workflow, axis))),
      judgeSection(view, days.length > 0),
      section("runs", "Runs", view.total > 0 && runsCard(view, place)),
    ],
  };
}

function alertCard(alert) {
  const holder = el("div.card.alert");
  const draw = ({ kind, system, message, opened_at: opened, ended_at: ended, run_id: run, acknowledgements, incident, eval: name }) => {
    const remark = control("input", { maxlength: 2000, placeholder: "What was done about it" });
    const trouble = el("div", { role: "alert" });
    const onsubmit = (event) => {
      event.preventDefault();
      ask("acknowledgements", {}, { incident, note: remark.value }).then(draw, (error) => put(trouble, caution(`Not saved. ${error.message}`)));
    };
    put(holder,
      el("div.spread.wraps", el("h3", alertName(kind), system && el("span.note", ` · ${system}`)),
        ended ? badge("pass", "Ended") : acknowledgements.length ? badge("incomplete", "Acknowledged") : badge("fail", "Open")),
      el("p.text", message),
      note(`Since ${moment(opened)}`, ended && ` until ${moment(ended)}`, " · ",
        kind in TRAFFIC_FILTERS ? link({ view: "traffic", eval: name, show: TRAFFIC_FILTERS[kind] }, "See the requests") : run && link({ run }, "See the run")),
      acknowledgements.map(({ by, at, message: said }) => note(`${by}, ${moment(at)}: `, said || "acknowledged")),
      source.mayLabel && !ended && el("form.controls", { onsubmit }, el("label.field.wide", el("span", "Note"), remark), el("button", "Acknowledge")), trouble);
  };
  draw(alert);
  return holder;
}

function trafficCard(name, days, axis) {
  const requestsOf = (day, show) => ({ view: "traffic", eval: name, day, show });
  const chart = (title, rate, show, colour) => {
    const points = days.filter(({ rates }) => rates[rate]).map(({ day, rates }) => {
      const { value, low, high, text } = rates[rate];
      return { x: Date.parse(day), y: value, low, high, title: `${text} · ${day}`, href: addressOf(requestsOf(day, show)) };
    });
    return points.length > 0 && (rate === "pass_rate" || points.some(({ y }) => y > 0))
      && [el("h4", title), lineChart(title, [{ colour, points }], { ...axis, height: 140, yFormat: percentTick })];
  };
  const kinds = { all: "Requests", failed: "Failed", crossed: "Crossed a boundary", errors: "Errors", correction: "Corrected", override: "Overridden", escalation: "Escalated" };
  return card("Real traffic, by day",
    chart("Acceptable answers", "pass_rate", "failed", 9), chart("Errors", "errors", "errors", 9),
    chart("Corrected, overridden or escalated", "feedback", "feedback", 9),
    folded("The same as a table", table([["Day (UTC)", ...Object.values(kinds)], ...[...days].reverse().map((row) =>
      [row.day, ...Object.keys(kinds).map((show) => row[show] > 0 && link(requestsOf(row.day, show), number(row[show])))])], "stacks")));
}

function judgeSection({ name, judge, runs }, hasLogs) {
  const kappa = (value) => value?.toFixed(2);
  const row = ({ name: criterion, n, kappa: own, table: counts, people, shortfall }) => [
    el("code", criterion), number(n), counts.fp + counts.tn + counts.tp + counts.fn > 0 && [number(counts.fp), number(counts.fn)].join(" and "), kappa(own),
    people?.kappa != null && `${kappa(people.kappa)} on ${counted(people.n, "answer")}`, shortfall ? badge("fail", "not enough") : badge("pass", "enough")];
  return section("judge", "The judge", (judge.state !== "no_judge" || (hasLogs && !runs.length)) && card(null,
    el("p", judgeBadge(judge), judge.model && el("span.note", ` ${judge.model}, measured on ${moment(judge.at)}`)),
    judge.criteria && [
      table([["Question", "Labels", "Wrongly passed and failed", "Agrees with people", "People agree", ""], ...judge.criteria.map(row)], "stacks"),
      note(`Agreement is kappa: 1 is perfect, and 0 is no better than chance. The judge needs ${judge.min_kappa}.`)],
    source.mayLabel && el("p.controls",
      runs.length > 0 && buttonLink({ view: "label", run: runs[0].run_id }, "Label a run’s answers"),
      hasLogs && buttonLink({ view: "label", eval: name, of: "logs" }, "Label real answers"),
      judge.criteria && buttonLink({ view: "label", eval: name, of: "disagreements" }, "Where the judge disagrees"))));
}

export function pagerLinks(place, total, size) {
  const page = +place.page || 0;
  return el("p.spread", el("span.note", { role: "status" }, total ? `${number(page * size + 1)}–${number(Math.min(total, (page + 1) * size))} of ${number(total)}` : "None."),
    el("span.controls", page > 0 && buttonLink({ ...place, page: page - 1 }, "← Newer"), (page + 1) * size < total && buttonLink({ ...place, page: page + 1 }, "Older →")));
}

function runsCard({ runs, total, page_size: size }, place) {
  return card(null, table([["Started", "Verdict", "Acceptable", "Started by", "Why"], ...runs.map((run) => [
    link({ run: run.run_id }, el("span.figure", moment(run.at))), [verdictBadge(run.verdict), !run.is_full && note("partial")],
    el("span.figure", run.rate), run.trigger, el("span.note", run.reason)])], "stacks"), pagerLinks(place, total, size));
}
