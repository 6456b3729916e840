// Charts that take plain numbers and know nothing of runs.
import { el, svg } from "./dom.js";

const COLOURS = 10;
const DAY = 864e5;
export const series = (index) => `series-${index % COLOURS}`;
export const percentTick = (rate) => `${+(rate * 100).toFixed(1)}%`;
export const compactTick = (value) => value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 4 });
const scale = ([from, to], [start, end]) => (value) =>
  to === from ? (start + end) / 2 : start + ((value - from) / (to - from)) * (end - start);

/** @returns {[number, number]} */
export const extent = (values) => [Math.min(...values), Math.max(...values)];

// Round values that span the given ones.
function ticks(values, count = 4) {
  let [low, high] = extent(values);
  if (low === high) [low, high] = low > 0 ? [0, low] : [low, low + 1];
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  return Array.from({ length: last - first + 1 }, (_, index) => +((first + index) * step).toPrecision(12));
}

// A rate from 0 to 1 with its interval, an earlier value as a ring and a limit as a line.
export function intervalBar({ value, low, high, before, limit, text }, colour = 0) {
  const at = (rate) => ({ left: `${rate * 100}%` });
  return el(`div.bar.${series(colour)}`, { role: "img", "aria-label": text },
    low != null && el("i.range", { css: { ...at(low), width: `${(high - low) * 100}%` } }),
    limit != null && el("i.limit", { css: at(limit) }),
    before != null && el("i.before", { css: at(before) }),
    value != null && el("i.value", { css: at(value) }));
}

export const intervalScale = () => el("div.scale", el("span", "0%"), el("span", "50%"), el("span", "100%"));

// Names the marks that the given bars have.
export const intervalKey = (bars, names) => el("p.key.neutral", Object.entries(names).map(([mark, name]) =>
  bars.some((bar) => bar[mark] != null) && el("span", el(`i.${mark === "low" ? "range" : mark}`), name)));

// With a number, since ten colours can't all be told apart.
export const swatch = (index) => el(`i.swatch.${series(index)}`, index + 1);

// `timeAt` gives the time of a place on the axis.
export function datedAxis(xDomain, timeAt = (time) => time) {
  const span = timeAt(xDomain[1]) - timeAt(xDomain[0]);
  /** @type {Intl.DateTimeFormatOptions} */
  const style = span && span < 2 * DAY && timeAt(xDomain[0]) % DAY ? { hour: "2-digit", minute: "2-digit" }
    : span < 300 * DAY ? { day: "numeric", month: "short" } : { month: "short", year: "numeric" };
  const xTicks = (count) => Array.from({ length: count }, (_, index) => Math.round(scale([0, count - 1], xDomain)(index)))
    .map((x) => [x, new Date(timeAt(x)).toLocaleString("en-GB", style)])
    .filter(([, text], index, every) => text !== every[index - 1]?.[1]);
  return { xDomain, xTicks };
}

// Drawn at the width that it has, so that its text stays readable on a phone.
function plot({ label, height, yTicks, yFormat, xDomain, xTicks }, draw) {
  const holder = el("div.plot", { css: { height: `${height}px` } });
  let drawnAt = 0;
  new ResizeObserver(([{ contentRect: { width } }]) => {
    if (!width || width === drawnAt) return;
    drawnAt = width;
    const [left, right, top, bottom] = [48, width - 2, 22, height - 26];
    const x = scale(xDomain, [left + 18, right - 24]);
    const y = scale(extent(yTicks), [bottom, top]);
    holder.replaceChildren(svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
      yTicks.map((tick) => [
        svg("line.rule", { x1: left, x2: right, y1: y(tick), y2: y(tick) }),
        svg("text", { x: left - 8, y: y(tick) + 4, "text-anchor": "end" }, yFormat(tick))]),
      xTicks(Math.max(2, Math.floor(width / 130))).map(([tick, text]) =>
        svg("text", { x: x(tick), y: height - 6, "text-anchor": "middle" }, text)),
      draw({ x, y, top, bottom, width })));
  }).observe(holder);
  return holder;
}

const polyline = (points, x, y, key = "y") => points.map((point) => `${x(point.x)},${y(point[key])}`).join(" ");
const heights = (points) =>
  points.flatMap(({ y, low, high, limit, baseline }) => [y, low, high, limit, baseline]).filter((value) => value != null);

// Points are {x, y, low, high, title, colour, joined}. A line links those that are `joined`.
export function scatterChart(label, points, xFormat, yFormat) {
  const [least, most] = extent(points.map((point) => point.x));
  // Where the dearest is many times the cheapest, an even scale would heap all but one at its start.
  const isWide = least > 0 && most / least > 8;
  const place = isWide ? Math.log10 : (value) => value;
  const roundAmounts = Array.from({ length: 16 }, (_, power) => [1, 3].map((digit) => +`${digit}e${power - 10}`)).flat();
  const across = isWide ? roundAmounts.filter((tick) => tick > least / 3.4 && tick < most * 3.4) : ticks([0, most]);
  const xTicks = (count) =>
    across.filter((_, index) => index % Math.ceil(across.length / (count + 1)) === 0).map((tick) => [place(tick), xFormat(tick)]);
  const placed = points.map((point) => ({ ...point, x: place(point.x) }));
  const frame = { label, height: 280, yTicks: ticks(heights(points)), yFormat, xDomain: extent(across.map(place)), xTicks };
  return plot(frame, ({ x, y }) => [
    svg("polyline.guide", { points: polyline(placed.filter((point) => point.joined).sort((a, b) => a.x - b.x), x, y) }),
    placed.map((point) => svg(`line.whisker.${series(point.colour)}`,
      { x1: x(point.x), x2: x(point.x), y1: y(point.low ?? point.y), y2: y(point.high ?? point.y) })),
    apart(placed.map((point) => ({ ...point, x: x(point.x), y: y(point.y) }))).map(numbered)]);
}

const numbered = ({ x, y, colour, title }) => svg(`g.${series(colour)}`, title && svg("title", title),
  svg("circle", { cx: x, cy: y, r: 8.5 }), svg("text.number", { x, y: y + 4, "text-anchor": "middle" }, colour + 1));

// Moves each mark that would cover another along one axis.
function apart(marks, axis = "x") {
  const settled = [];
  for (const mark of [...marks].sort((a, b) => a[axis] - b[axis])) {
    for (let tries = 0; tries < 60 && settled.some((other) => Math.hypot(other.x - mark.x, other.y - mark.y) < 17); tries++) {
      mark[axis] += 2;
    }
    settled.push(mark);
  }
  return settled;
}

// A line is {colour, points}, and a point {x, y, low, high, limit, baseline, title, href, isBad}.
// A mark is {x, text, isBreak}, and no line crosses a break.
export function lineChart(label, lines, { marks = [], height = 230, yFormat, xDomain, xTicks }) {
  const every = lines.flatMap(({ points }) => points);
  const stretchOf = (point) => marks.filter((mark) => mark.isBreak && mark.x <= point.x).length;
  const yTicks = ticks(heights(every), height > 160 ? 4 : 2);
  return plot({ label, height, yTicks, yFormat, xDomain, xTicks }, ({ x, y, top, bottom, width }) => {
    let labelledUpTo = -Infinity;
    const guides = marks.map((mark) => {
      const [at, reach] = [x(mark.x), mark.text.length * 3.1];
      const middle = Math.max(reach, Math.min(at, width - reach));
      const hasRoom = middle - reach > labelledUpTo;
      if (hasRoom) labelledUpTo = middle + reach + 8;
      return [svg("line.guide", { x1: at, x2: at, y1: top - 4, y2: bottom }, svg("title", mark.text)),
        hasRoom && svg("text", { x: middle, y: top - 9, "text-anchor": "middle" }, mark.text)];
    });
    const level = (points, key) => {
      const known = points.filter((point) => point[key] != null);
      const steps = known.flatMap((point, index) => [{ ...point, [key]: known[Math.max(0, index - 1)][key] }, point]);
      return svg(`polyline.${key}`, { points: polyline(steps, x, y, key) });
    };
    const radius = Math.max(1.5, Math.min(3.5, width / every.length));
    const dot = (point) => svg("a", { href: point.href, tabindex: -1 }, svg("title", point.title),
      svg(point.isBad && lines.length === 1 ? "circle.missed" : "circle", { cx: x(point.x), cy: y(point.y), r: radius }));
    return [guides, level(lines[0].points, "limit"), lines.map(({ colour, points }) => svg(`g.${series(colour)}`,
      level(points, "baseline"),
      [...new Set(points.map(stretchOf))].map((which) => {
        const own = points.filter((point) => stretchOf(point) === which);
        const banded = own.filter((point) => point.low != null);
        const outline = `${polyline(banded, x, y, "low")} ${polyline([...banded].reverse(), x, y, "high")}`;
        return [svg("polygon.band", { points: outline.trim() }), svg("polyline.line", { points: polyline(own, x, y) })];
      }),
      points.map(dot))),
    lines.length > 2 && height > 160 && apart(lines.map(({ colour, points }) =>
      ({ colour, x: x(points.at(-1).x) + 14, y: y(points.at(-1).y) })), "y").map(numbered)];
  });
}
