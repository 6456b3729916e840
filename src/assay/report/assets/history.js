// The eval's pass rates over its runs, and the workflow's figures on one time axis with them.
const DAY = 864e5;
const timeOf = (point) => Date.parse(point.at);

function historySection() {
  return section("history", "History", data.history.points.length > 1 && runsCard(), data.workflow.figures.length > 0 && workflowCard());
}

// `timeAt` gives the time of a place on the axis.
function datedAxis(xDomain, timeAt) {
  const span = timeAt(xDomain[1]) - timeAt(xDomain[0]);
  const style = span < 2 * DAY ? { hour: "2-digit", minute: "2-digit" }
    : span < 300 * DAY ? { day: "numeric", month: "short" } : { month: "short", year: "numeric" };
  const xTicks = (count) => {
    const spread = Array.from({ length: count }, (_, index) => Math.round(scale([0, count - 1], xDomain)(index)));
    return [...new Set(spread)].map((x) => [x, new Date(timeAt(x)).toLocaleString("en-GB", style)]);
  };
  return { xDomain, xTicks };
}

// `place` gives the place on the axis of the run with that index.
function ratesChart(label, place, frame) {
  const { points } = data.history;
  const breaks = points.flatMap((point, index) =>
    point.break ? [{ x: (place(index - 1) + place(index)) / 2, text: point.break }] : []);
  const lines = data.systems.map(({ name }, system) => points.flatMap(({ rates, at, run }, index) => {
    const rate = rates[system];
    if (rate?.value == null) return [];
    const interval = data.systems.length <= 2 && { low: rate.low, high: rate.high };
    return [{ x: place(index), y: rate.value, ...interval, title: `${name}: ${rate.text} · ${moment(at)} · run ${run}` }];
  }));
  return lines.flat().length > 0 && [
    isFanOut && legend(data.systems.map((system) => system.name)),
    lineChart(label, lines, { breaks, yFormat: percentTick, ...frame }),
  ];
}

// Runs come in bursts, so here they are spaced evenly.
function runsCard() {
  const { points, not_whole: notWhole, earlier } = data.history;
  return card("Pass rate, run by run",
    ratesChart("Pass rate by run", (index) => index, datedAxis([0, points.length - 1], (index) => timeOf(points[index]))),
    note(points.some((point) => point.break)
      && "The line breaks where the set or the scorers changed: rates across a break can’t be compared. ",
      notWhole > 0 && `Left out as partial or incomplete: ${counted(notWhole, "run")}. `,
      earlier > 0 && `Left out as older: ${counted(earlier, "run")}.`),
    folded("The runs as a table", table([
      ["Run", "Started", ...data.systems.map((system) => system.name), "Note"],
      ...points.map(({ run, at, rates, break: why }) =>
        [el("code", run), moment(at), ...rates.map((rate) => rate?.text), why]).reverse()])));
}

function workflowCard() {
  const { figures, warning, left_out: leftOut } = data.workflow;
  const runs = data.history.points;
  const times = [...runs, ...figures.flatMap((figure) => figure.points)].map(timeOf);
  const frame = { ...datedAxis(extent(times), (time) => time), height: 150 };
  const compact = (value) => value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 4 });
  const plotted = (point) => ({ x: timeOf(point), y: point.value, title: `${number(point.value)} · ${point.at.slice(0, 10)}` });
  return card("The scores beside the workflow",
    warning && el("p.caution", warning),
    runs.length > 0 && [el("h4", "Pass rate"), ratesChart("Pass rate over time", (index) => timeOf(runs[index]), frame)],
    figures.map(({ name, points }) => [el("h4", name),
      lineChart(name, [points.map(plotted)], { ...frame, yFormat: compact, firstColour: COLOURS - 1 })]),
    leftOut > 0 && note(`${counted(leftOut, "further figure")} left out.`));
}
