// Renders a metric's history as a sparkline.

/** @typedef {{time: number, value: number | undefined}} Sample */

const [TREND_WIDTH, TREND_HEIGHT] = [300, 60];
/** Twice the interval to which the API downsamples older history. */
const MIN_GAP_MS = 600_000;

/** @param {string} tag @param {Record<string, string>} attributes */
function createSvgElement(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** Splits `samples` at unknown values and at missed polls, so that neither is interpolated.
 * @param {Sample[]} samples */
function splitAtGaps(samples) {
  const intervals = samples
    .slice(1)
    .map((sample, index) => sample.time - (samples[index]?.time ?? 0));
  const medianInterval =
    [...intervals].sort((a, b) => a - b)[Math.floor(intervals.length / 2)] ?? 0;
  const maxInterval = Math.max(MIN_GAP_MS, 2.5 * medianInterval);
  /** @type {{time: number, value: number}[][]} */
  const segments = [[]];
  samples.forEach(({ time, value }, index) => {
    if (value === undefined || (intervals[index - 1] ?? 0) > maxInterval) segments.push([]);
    if (value !== undefined) segments.at(-1)?.push({ time, value });
  });
  return segments.filter((segment) => segment.length > 0);
}

/** @param {Sample[]} samples Oldest first. @param {MetricName} metric */
function createTrend(samples, metric) {
  const segments = splitAtGaps(samples);
  const values = segments.flat().map((sample) => sample.value);
  if (values.length < 2)
    return createElement("figure", "trend", createElement("figcaption", "", "No trend yet"));

  const startTime = samples[0]?.time ?? 0;
  const spanMs = (samples.at(-1)?.time ?? 0) - startTime;
  const [min, max] = [Math.min(...values), Math.max(...values)];
  // The axis spans at least 10% of `max`, so that noise in a steady metric is not magnified.
  const axisSpan = Math.max(1.2 * (max - min), max / 10) || 1;
  const axisMin = Math.max(0, (min + max - axisSpan) / 2);
  /** @param {number} time */
  const scaleX = (time) => ((time - startTime) / spanMs) * TREND_WIDTH;
  /** @param {number} value */
  const scaleY = (value) => TREND_HEIGHT * (1 - (value - axisMin) / axisSpan);
  const chart = createSvgElement("svg", {
    viewBox: `0 0 ${TREND_WIDTH} ${TREND_HEIGHT}`,
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  });
  for (const segment of segments) {
    const xs = segment.map(({ time }) => scaleX(time));
    const line = segment.map(({ value }, index) => `${xs[index]},${scaleY(value)}`).join(" ");
    const area = `${xs[0]},${TREND_HEIGHT} ${line} ${xs.at(-1)},${TREND_HEIGHT}`;
    chart.append(
      createSvgElement("polygon", { points: area }),
      createSvgElement("polyline", { points: line }),
    );
  }
  const range = [...new Set([formatMetric(metric, min), formatMetric(metric, max)])].join(" to ");
  const captions = [`Last ${formatAge(spanMs)}`, range].map((text) =>
    createElement("span", "", text),
  );
  return createElement("figure", "trend", chart, createElement("figcaption", "", ...captions));
}
