// A figure over an eval's runs, and the workflow's figures on one time axis with it.
import { addressOf, link } from "./address.js";
import { compactTick, datedAxis, extent, lineChart, percentTick, swatch } from "./charts.js";
import { caution, counted, dollars, el, folded, moment, note, number, table } from "./dom.js";
import { source } from "./source.js";

const TICKS = { share: percentTick, usd: dollars, seconds: (value) => `${compactTick(value)} s`, number: compactTick };
export const timeOf = (point) => Date.parse(point.at);
export const seriesText = (name) => name.replace(" tag:", " for ").replace(" split:holdout", " on the holdout");
export const runLink = (run, ...content) => (source.isApp ? link({ run }, content) : content);
export const changedText = (changed) => `${changed.join(" and ")} changed`;

/**
 * Runs come in bursts, so without an axis of time they are spaced evenly.
 * @param {any} trend
 * @param {{only?: string, axis?: ReturnType<typeof datedAxis>, height?: number, isBare?: boolean}} options
 */
export function trendChart(trend, { only, axis, height = 230, isBare = false }) {
  const { points, systems } = trend;
  const place = (index) => (axis ? timeOf(points[index]) : index);
  const shown = [...systems.keys()].filter((index) => !only || systems[index] === only);
  const lines = shown.map((system) => ({
    colour: system,
    points: points.flatMap(({ values, at, run }, index) => {
      if (!values[system]) return [];
      const { value, text, verdict, limit, ...around } = values[system];
      const title = `${systems[system]}: ${text} · ${moment(at)}${verdict === "fail" ? " · misses its limit" : ""}`;
      const more = { title, href: source.isApp && addressOf({ run }), isBad: verdict === "fail" };
      return [{ x: place(index), y: value, limit, ...(shown.length <= 2 && around), ...more }];
    }),
  })).filter((line) => line.points.length);
  if (!lines.length) return note("No complete run has this figure.");
  const marks = points.flatMap(({ changed, is_break: isBreak }, index) =>
    changed.length && index ? [{ x: (place(index - 1) + place(index)) / 2, text: isBare ? "" : changedText(changed), isBreak }] : []);
  const frame = axis ?? datedAxis([0, points.length - 1], (index) => timeOf(points[index]));
  const has = (key) => lines.some((line) => line.points.some((point) => point[key] != null && point[key] !== false));
  return [
    lineChart(`${seriesText(trend.series)} ${axis ? "over time" : "by run"}`, lines, { ...frame, marks, height, yFormat: TICKS[trend.unit] }),
    !isBare && el("p.key.neutral",
      systems.length > 1 && lines.map(({ colour }) => el("span", swatch(colour), systems[colour])),
      has("low") && el("span", el("i.range"), "margin of error"),
      has("limit") && el("span", el("i.stroke"), "required"),
      has("baseline") && el("span", el("i.stroke.dotted"), "baseline"),
      lines.length === 1 && has("isBad") && el("span", el("i.value.missed"), "failed")),
  ];
}

export function trendNotes(trend) {
  const { points, systems, not_whole: notWhole, earlier } = trend;
  const cell = (value) => value && [value.text, value.verdict === "fail" && " ✕"];
  return [
    note(points.some((point) => point.is_break)
      && "The line breaks where the cases or the scoring changed, since figures across a break can’t be compared. ",
    notWhole > 0 && `Left out as partial or incomplete: ${counted(notWhole, "run")}. `,
    earlier > 0 && `Left out as older: ${counted(earlier, "run")}.`),
    folded("The same as a table", table([
      ["Started", ...systems, "Note"],
      ...points.map(({ run, at, values, changed }) =>
        [runLink(run, moment(at)), ...values.map(cell), changed.length > 0 && changedText(changed)]).reverse()])),
  ];
}

export const timeAxis = (/** @type {any[]} */ points) => datedAxis(extent(points.map(timeOf)));

export function workflowCharts({ figures, warning, left_out: more }, axis) {
  const plotted = (point) => ({ x: timeOf(point), y: point.value, title: `${number(point.value)} · ${point.at.slice(0, 10)}` });
  return [
    warning && caution(warning),
    figures.map(({ name, points }) => [el("h4", name),
      lineChart(name, [{ colour: 9, points: points.map(plotted) }], { ...axis, height: 130, yFormat: compactTick })]),
    more > 0 && note(`${counted(more, "further figure")} left out.`),
  ];
}
