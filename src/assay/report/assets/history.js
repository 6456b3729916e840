// The eval's pass rates over its runs, with the workflow's figures below them on the same axis.
function historySection() {
  const { points, not_whole: notWhole, earlier } = data.history;
  const { figures, warning, left_out: leftOut } = data.workflow;
  if (points.length < 2 && !figures.length) return false;
  const times = [...points, ...figures.flatMap((figure) => figure.points)].map((point) => Date.parse(point.at));
  const [first, last] = extent(times);
  const DAY = 864e5;
  const style = last - first < 2 * DAY ? { hour: "2-digit", minute: "2-digit" }
    : last - first < 300 * DAY ? { day: "numeric", month: "short" } : { month: "short", year: "numeric" };
  const dated = (time) => new Date(time).toLocaleString("en-GB", style);
  // Runs come in bursts, so they are spaced evenly unless they must line up with the workflow's dates.
  const isTimed = figures.length > 0;
  const place = (index) => (isTimed ? Date.parse(points[index].at) : index);
  const xDomain = isTimed ? [first, last] : [0, points.length - 1];
  const xTicks = (count) => {
    const spread = Array.from({ length: count }, (_, index) => Math.round(scale([0, count - 1], xDomain)(index)));
    return [...new Set(spread)].map((x) => [x, dated(isTimed ? x : points[x].at)]);
  };
  const breaks = points.flatMap((point, index) =>
    point.break ? [{ x: (place(index - 1) + place(index)) / 2, text: point.break }] : []);
  const lines = data.systems.map(({ name }, system) => points.flatMap(({ rates, at, run }, index) => {
    const rate = rates[system];
    const interval = data.systems.length <= 2 && rate && { low: rate.low, high: rate.high };
    const title = `${name}: ${rate?.text} · ${moment(at)} · run ${run}`;
    return rate?.value == null ? [] : [{ x: place(index), y: rate.value, ...interval, title }];
  }));
  const compact = (value) => value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 4 });
  return section("history", "History", card("Pass rate, up to this run",
    isFanOut && legend(data.systems.map((system) => system.name)),
    lines.flat().length > 0 && lineChart("Pass rate by run", lines, { breaks, xDomain, xTicks, yFormat: percentTick }),
    note(breaks.length > 0 && "The line breaks where the set or the scorers changed: rates across a break can’t be compared. ",
      notWhole > 0 && `Left out as partial or incomplete: ${counted(notWhole, "run")}. `,
      earlier > 0 && `Left out as older: ${counted(earlier, "run")}.`),
    warning && el("p.caution", warning),
    figures.map(({ name, points: values }) => [el("h4", name), lineChart(name,
      [values.map(({ at, value }) => ({ x: Date.parse(at), y: value, title: `${number(value)} · ${moment(at)}` }))],
      { xDomain, xTicks, yFormat: compact, height: 140, firstColour: COLOURS - 1 })]),
    leftOut > 0 && note(`${counted(leftOut, "further workflow figure")} left out.`),
    points.length > 0 && folded("The runs as a table", table([
      ["Run", "Started", ...data.systems.map((system) => system.name), "Note"],
      ...points.map(({ run, at, rates, break: why }) =>
        [el("code", run), moment(at), ...rates.map((rate) => rate?.text), why]).reverse()]))));
}
