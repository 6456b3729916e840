// A run's figures, each with the way to the cases behind it.
import { link } from "./address.js";
import { intervalBar, intervalKey, intervalScale, percentTick, scatterChart, swatch } from "./charts.js";
import { badge, card, counted, dollars, el, folded, note, number, section, table, verdictBadge } from "./dom.js";
import { casesLink, devSlice, sliceText } from "./filters.js";
import { source } from "./source.js";

const MOST_OPEN = 2;
const SHOW_OF_METRIC = new Map(Object.entries({ pass_rate: "failed", pass_all: "failed", pass_any: "never", unstable: "unstable", violations: "crossed" }));
const figureText = (figure) => el("span.figure", figure.text);
export const rulingText = (ruling) => ruling.reason + (ruling.within_noise ? " (within noise)" : "");

/** The filter for the cases that count against a metric. Empty for a time or a cost, to which all cases add. */
export function showOf(metric) {
  if (/^(cost_per_case|latency_p\d+|first_token_p\d+)$/.test(metric)) return "";
  return SHOW_OF_METRIC.get(metric) ?? (/^pass[\^@]/.test(metric) ? "failed" : `scorer:${metric.split(".")[0]}`);
}

// A card for each system, folded where there are many.
export const perSystem = (systems, title, content) => systems.map((system, rank) =>
  (rank < MOST_OPEN ? card(title(system), content(system)) : card(null, folded(title(system), content(system)))));

/** `systems` are in the order to show them in, each with its `colour` and its `place`. */
export function scoresSection(run, systems, board) {
  const key = intervalKey(systems.flatMap((system) => system.metrics), { value: "measured", low: "margin of error", before: "baseline", limit: "required" });
  return section("scores", "Scores", key, costCard(run),
    perSystem(systems, (system) => [system.name, " ", verdictBadge(system.verdict)], (system) => [
      metricsTable(system, system.metrics, board),
      devSlice(board) && note("These figures leave out the holdout, which has its own row below."),
      system.metrics.some((metric) => metric.corrected) && note("“People would say” corrects the judge’s rate by how it differed from people’s labels."),
      slicesTable(system, board),
      repeatsTable(system),
      system.further.length > 0 && folded("Further metrics", metricsTable(system, system.further, board)),
      system.rulings.length > 0 && folded(`All rulings of the gate (${system.rulings.length})`,
        table([["Ruling", "Needs", "Why"], ...system.rulings.map((r) => [badge(r.verdict), r.needs, rulingText(r)])], "stacks")),
      system.served_models.length > 0 && note(`Served by ${system.served_models.join(", ")}`),
    ]));
}

function costCard({ systems, frontier }) {
  const priced = systems.filter(({ rate, cost }) => rate.value != null && cost.value != null);
  const points = priced.map(({ name, rate, cost, colour }) => ({
    x: cost.value, y: rate.value, low: rate.low, high: rate.high, colour,
    title: `${name}: ${rate.text} at ${cost.short}`, joined: frontier.includes(name),
  }));
  return points.length > 1 && card("Quality against cost",
    scatterChart("Pass rate against cost per case", points, dollars, percentTick),
    el("p.key", priced.map(({ name, colour }) => el("span", swatch(colour), name))),
    note("The pass rate against the cost of an answer. The dashed line links the systems that no cheaper one matches."));
}

function metricsTable(system, metrics, board) {
  const row = (metric) => {
    const [show, scorer] = [showOf(metric.name), metric.name.split(".")[0]];
    const place = { ...system.place, slice: devSlice(board) };
    const missing = show.startsWith("scorer:") ? `unscored:${scorer}` : "missing";
    return [
      [el("code", metric.name), metric.meaning && note(metric.meaning)],
      figureText(metric),
      metric.is_rate && intervalBar(metric, system.colour),
      metric.corrected && [figureText(metric.corrected), note(`from ${counted(metric.corrected.n, "label")}`)],
      metric.before_text,
      show && casesLink(board, { ...place, show }),
      metric.missing > 0 && (show && casesLink(board, { ...place, show: missing }) || counted(metric.missing, "result")),
      metric.rulings.map((ruling) => [badge(ruling.verdict, ruling.needs), " "]),
    ];
  };
  return table([["Metric", "Now", intervalScale(), "People would say", "Baseline", "Failing", "Missing", "Gate"], ...metrics.map(row)], "stacks");
}

function slicesTable(system, board) {
  const row = (figure) => {
    const place = { ...system.place, slice: figure.slice };
    return [link({ ...place, view: "cases" }, sliceText(figure.slice)), figureText(figure), intervalBar(figure, system.colour), number(figure.n),
      casesLink(board, { ...place, show: "failed" }), figure.missing > 0 && casesLink(board, { ...place, show: "missing" })];
  };
  return system.slices.length > 0 && [
    el("h4", "By tag, weakest first"),
    table([["Tag", "Pass rate", intervalScale(), "Cases", "Failing", "Missing"], ...system.slices.map(row)], "stacks"),
    system.slices_left_out > 0 && note(`${counted(system.slices_left_out, "stronger tag")} left out. `, source.elsewhere(null)),
  ];
}

function repeatsTable(system) {
  return system.repeats.length > 0 && folded("When asked several times",
    table([["Times", "Passes every time", intervalScale(), "Passes at least once"],
      ...system.repeats.map(({ k, every, some }) => [k, figureText(every), intervalBar(every, system.colour), figureText(some)])], "stacks"));
}
