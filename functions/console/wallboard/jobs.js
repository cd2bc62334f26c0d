// The footer: throughput, success rate and latency of Switchboard's own jobs.

const JOB_TITLES = /** @type {const} */ ([
  ["lookup", "Lookups"],
  ["dispatch", "Messages"],
  ["fanout", "Chains"],
  ["stats", "Updates"],
]);

/** @param {JobMetrics} job @param {number} windowMinutes */
function createJobSummary({ total, successRate, latencyMs }, windowMinutes) {
  if (total === 0) return [createElement("p", "", `None in the last ${windowMinutes} min`)];
  // The window is `windowMinutes` whole minutes plus the elapsed part of the current one.
  const perMinute = total / (windowMinutes + new Date().getSeconds() / 60);
  const digits = perMinute < 1 ? { maximumSignificantDigits: 1 } : { maximumFractionDigits: 0 };
  /** @param {number} rate */
  const formatRate = (rate) => formatDistinctly(formatPercent, rate, RATE_BOUNDARIES);
  /** @param {string} prefix @param {number | null | undefined} value @param {Formatter} format
   * @param {string} suffix */
  const createField = (prefix, value, format, suffix) =>
    typeof value === "number" &&
    createElement("span", "", prefix, createElement("b", "", format(value)), suffix);
  const throughputFields = [
    createField("", perMinute, (rate) => rate.toLocaleString([], digits), " a minute"),
    createField("", successRate, formatRate, " succeeded"),
  ];
  const latencyFields = [
    createField("half within ", latencyMs?.p50, formatLatency, ""),
    createField("95% within ", latencyMs?.p95, formatLatency, ""),
  ];
  return [throughputFields, latencyFields].map((fields) => createElement("p", "", ...fields));
}

/** @param {JobsData | undefined} jobs */
function renderJobs(jobs) {
  const cards = JOB_TITLES.map(([job, title]) => {
    const summary = jobs
      ? createJobSummary(jobs[job], jobs.minutes)
      : [createElement("p", "unknown", UNKNOWN_TEXT)];
    return createElement("article", "panel", createElement("h2", "", title), ...summary);
  });
  getElement("jobs").replaceChildren(...cards);
}
