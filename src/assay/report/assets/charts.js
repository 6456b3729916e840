// Charts that take plain numbers and know nothing of runs.
const COLOURS = 6;
const series = (index) => `series-${index % COLOURS}`;
const percentTick = (rate) => `${+(rate * 100).toFixed(1)}%`;
const scale = ([from, to], [start, end]) => (value) =>
  to === from ? (start + end) / 2 : start + ((value - from) / (to - from)) * (end - start);
const extent = (values) => [Math.min(...values), Math.max(...values)];

// Round values that span the given ones.
function ticks(values, count = 4) {
  let [low, high] = extent(values);
  if (low === high) [low, high] = low > 0 ? [0, low] : [low, low + 1];
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  return Array.from({ length: last - first + 1 }, (_, index) => +((first + index) * step).toPrecision(12));
}

// A rate from 0 to 1 with its interval, an earlier value as a ring and a limit as a line.
function intervalBar({ value, low, high, before, limit, text }, colour = 0) {
  const at = (rate) => ({ left: `${rate * 100}%` });
  return el(`div.bar.${series(colour)}`, { role: "img", "aria-label": text },
    low != null && el("i.range", { css: { ...at(low), width: `${(high - low) * 100}%` } }),
    limit != null && el("i.limit", { css: at(limit) }),
    before != null && el("i.before", { css: at(before) }),
    value != null && el("i.value", { css: at(value) }));
}

const intervalScale = () => el("div.scale", el("span", "0%"), el("span", "50%"), el("span", "100%"));

// Names the marks that the given bars have.
const intervalKey = (bars, names) => el("p.key.series-5", Object.entries(names).map(([mark, name]) =>
  bars.some((bar) => bar[mark] != null) && el("span", el(`i.${mark === "low" ? "range" : mark}`), name)));

const legend = (names) => el("p.legend", names.map((name, index) => el(`span.${series(index)}`, el("i"), name)));

// Drawn at the width that it has, so that its text stays readable on a phone.
function plot({ label, height, yTicks, yFormat, xDomain, xTicks }, draw) {
  const holder = el("div.plot", { css: { minHeight: `${height}px` } });
  let drawnAt = 0;
  new ResizeObserver(([{ contentRect: { width } }]) => {
    if (!width || width === drawnAt) return;
    drawnAt = width;
    const [left, right, top, bottom] = [52, width - 4, 22, height - 26];
    const x = scale(xDomain, [left + 28, right - 36]);
    const y = scale(extent(yTicks), [bottom, top]);
    holder.replaceChildren(svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
      yTicks.map((tick) => [
        svg("line.rule", { x1: left, x2: right, y1: y(tick), y2: y(tick) }),
        svg("text", { x: left - 8, y: y(tick) + 4, "text-anchor": "end" }, yFormat(tick))]),
      xTicks(Math.max(2, Math.floor(width / 140))).map(([tick, text]) =>
        svg("text", { x: x(tick), y: height - 6, "text-anchor": "middle" }, text)),
      draw({ x, y, top, bottom, width })));
  }).observe(holder);
  return holder;
}

function dot(point, x, y, colour, radius) {
  return svg(`g.${series(colour)}`, svg("title", point.title),
    point.low != null && svg("line.whisker", { x1: x(point.x), x2: x(point.x), y1: y(point.low), y2: y(point.high) }),
    svg("circle", { cx: x(point.x), cy: y(point.y), r: radius }));
}

const path = (points, x, y) => points.map((point) => `${x(point.x)},${y(point.y)}`).join(" ");
const heights = (points) => points.flatMap((point) => [point.y, point.low ?? point.y, point.high ?? point.y]);

// Points are {x, y, low, high, name, title, colour, joined}. A line links those that are `joined`.
function scatterChart(label, points, xFormat, yFormat) {
  const across = ticks([0, ...points.map((point) => point.x)]);
  const xTicks = () => across.map((tick) => [tick, xFormat(tick)]);
  const frame = { label, height: 260, yTicks: ticks(heights(points)), yFormat, xDomain: extent(across), xTicks };
  return plot(frame, ({ x, y, width }) => [
    svg("polyline.guide", { points: path(points.filter((p) => p.joined).sort((a, b) => a.x - b.x), x, y) }),
    points.map((point) => {
      const side = x(point.x) > width * 0.6 ? -1 : 1;
      const place = { x: x(point.x) + side * 10, y: y(point.y) + (side > 0 ? 16 : -8), "text-anchor": side > 0 ? "start" : "end" };
      const isNamed = point.joined || points.length <= 8;
      return [dot(point, x, y, point.colour, 5), isNamed && svg("text.name", place, shortened(point.name, 24))];
    })]);
}

// Each line is a list of {x, y, low, high, title}. No line crosses a break, which is {x, text}.
function lineChart(label, lines, { breaks = [], firstColour = 0, height = 230, ...frame }) {
  const stretch = (point) => breaks.filter((mark) => mark.x <= point.x).length;
  return plot({ label, height, yTicks: ticks(heights(lines.flat())), ...frame }, ({ x, y, top, bottom, width }) => {
    let labelledUpTo = -Infinity;
    const marks = breaks.map((mark) => {
      const at = x(mark.x);
      const hasRoom = at > labelledUpTo;
      if (hasRoom) labelledUpTo = at + 150;
      return [svg("line.guide", { x1: at, x2: at, y1: top - 4, y2: bottom }, svg("title", mark.text)),
        hasRoom && svg("text", { x: Math.min(at, width - 70), y: top - 9, "text-anchor": "middle" }, mark.text)];
    });
    return [marks, lines.map((points, index) => [
      [...new Set(points.map(stretch))].map((which) => svg(`polyline.line.${series(firstColour + index)}`,
        { points: path(points.filter((point) => stretch(point) === which), x, y) })),
      points.map((point) => dot(point, x, y, firstColour + index, points.length > 40 ? 2 : 3.5))])];
  });
}
