// The step-time chart, the explanation of the chosen step, and the typical step's breakdown.

function causeView(cause) {
  const outer = (cause.thread ? `[${cause.thread}] ` : "") + cause.path.map((name) => `${name} › `).join("");
  return element("div", { class: "cause" },
    element("span", {}, signedTime(cause.excess_us)),
    element("span", { class: "name" }, element("span", { class: "quiet" }, outer), element("b", {}, cause.name)),
    element("span", {}, cause.description));
}

function stepView(series, step) {
  const told = step.told;
  const rank = told && told.rank !== null ? ` on rank ${told.rank}` : "";
  const times = series.median_us > 0 ? `, ${(step.duration_us / series.median_us).toFixed(1)}× the median` : "";
  const untold = {
    usual: `Not slow: a slow step takes over ${time(series.slow_limit_us)}.`,
    "warm-up": "Warm-up, which is set apart from the slow steps. The findings say where its time went.",
    slow: "Slow, but not among the worst, whose causes this page holds. explain --top 0 gives them all.",
  };
  return [
    element("h3", {}, `Step ${step.number}${rank}: ${time(step.duration_us)}${times}`),
    told ? [told.causes.map(causeView), told.notes.map((note) => element("p", {}, note))]
         : element("p", {}, untold[step.kind]),
  ];
}

function stepChart(series, steps) {
  const colors = { usual: "blue", slow: "orange", "warm-up": "grey" };
  const details = element("div", { class: "step-details", "aria-live": "polite" });
  const most = largest(steps.map((step) => step.duration_us));
  const logarithmic = most > 12 * series.median_us && series.median_us > 0;
  const slowest = (from, to, counts = () => true) => {
    let best = from;
    for (let i = from; i < to; i++) {
      if (counts(steps[i]) && (!counts(steps[best]) || steps[i].duration_us > steps[best].duration_us)) best = i;
    }
    return best;
  };
  let chosen = slowest(0, steps.length, (step) => step.kind === "slow");

  // Where steps outnumber the pixels, a bar stands for the slowest of several.
  const barCount = (width) => Math.min(steps.length, Math.max(Math.floor(width / 3), 1));
  const stepOfBar = (bar, bars) =>
    slowest(Math.ceil((bar * steps.length) / bars), Math.ceil(((bar + 1) * steps.length) / bars));

  const frame = chart({
    label: `Time of each step of ${series.name}. The arrow keys choose a step, and N and P the next and previous slow one.`,
    height: 220, most, least: logarithmic && series.median_us / 4, show: time,
    xLabels: (width) => [...new Set(evenFractions(width).map((f) => Math.round(f * (steps.length - 1))))]
      .map((i) => [steps.length > 60 ? i / (steps.length - 1) : (i + 0.5) / steps.length, `step ${steps[i].number}`]),
    draw({ width, x, y, floor }) {
      const bars = barCount(width);
      const thickness = Math.min((0.8 * width) / bars, 48);
      const bar = (place, step, attributes) => shape("rect", {
        x: x((place + 0.5) / bars) - thickness / 2, width: thickness,
        y: Math.min(y(step.duration_us), floor - 1), height: Math.max(floor - y(step.duration_us), 1), ...attributes,
      }, shape("title", {}, `step ${step.number}: ${time(step.duration_us)}`));
      return [
        Array.from({ length: bars }, (_, place) => {
          const step = steps[stepOfBar(place, bars)];
          return bar(place, step, { fill: color(colors[step.kind]), "data-step": step.number });
        }),
        shape("line", { class: "rule", x1: x(0), x2: x(1), y1: y(series.median_us), y2: y(series.median_us) }),
        bar(Math.floor((chosen * bars) / steps.length), steps[chosen], { class: "selected" }),
      ];
    },
  });

  function choose(index) {
    chosen = Math.min(Math.max(index, 0), steps.length - 1);
    replace(details, stepView(series, steps[chosen]));
    frame.redraw();
  }

  function nextSlow(direction) {
    for (let i = chosen + direction; steps[i]; i += direction) if (steps[i].kind === "slow") return i;
    return chosen;
  }

  fill(frame, {
    class: "chart steps", role: "application", tabindex: 0,
    onclick(event) {
      const bars = barCount(frame.plotWidth);
      const fraction = (event.clientX - frame.getBoundingClientRect().left - PLOT.left) / frame.plotWidth;
      choose(stepOfBar(Math.min(Math.max(Math.floor(fraction * bars), 0), bars - 1), bars));
    },
    onkeydown(event) {
      const target = {
        ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: steps.length, n: nextSlow(1), p: nextSlow(-1),
      }[event.key.length === 1 ? event.key.toLowerCase() : event.key];
      if (target === undefined || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      choose(target);
    },
  }, []);
  choose(chosen);
  const kinds = Object.keys(colors).filter((kind) => steps.some((step) => step.kind === kind));
  return [
    frame,
    legend(kinds.map((kind) => [colors[kind], kind])),
    hint(`The dashed line is the median${logarithmic ? ", and the scale is logarithmic" : ""}. ` +
         "Click a step, or use ← and →; N and P go to the next and previous slow one."),
    details,
  ];
}

function breakdownView(series, parts) {
  const colors = ["orange", "blue", "green", "teal", "purple", "grey"];
  const shown = parts.map((part, i) => ({ ...part, color: colors[i], micros: series.breakdown[part.key] }))
    .filter((part) => part.micros >= series.typical_us / 200 && part.micros > 0);
  const describe = (part) => `${part.label} ${time(part.micros)} (${percent(part.micros, series.typical_us)})`;
  const stacked = shown.filter((part) => part.adds_up);
  return [
    element("div", { class: "stack", "aria-hidden": true }, stacked.map((part) =>
      element("div", { title: describe(part), style: `flex:${part.micros / series.typical_us} 0 0;background:${color(part.color)}` }))),
    legend(stacked.map((part) => [part.color, describe(part)])),
    shown.filter((part) => !part.adds_up).map((part) => hint(describe(part))),
  ];
}

function seriesView(data, index) {
  const series = data.explain.series[index];
  const { numbers, durations_us, starts_us, kinds } = data.step_times[index];
  const told = new Map(data.explain.slow_steps.filter((step) => step.name === series.name)
    .map((step) => [`${step.step} ${step.start_us}`, step]));
  const steps = numbers.map((number, i) => ({
    number, duration_us: durations_us[i], told: told.get(`${number} ${starts_us[i]}`),
    kind: { u: "usual", s: "slow", w: "warm-up" }[kinds[i]],
  }));
  return [
    element("p", {}, `${whole(series.steps)} ${series.steps === 1 ? "step" : "steps"} of `, element("span", { class: "name" }, series.name),
      `${series.ranks > 1 ? ` on ${series.ranks} ranks` : ""}: median ${time(series.median_us)}, ` +
      `p90 ${time(series.p90_us)}, p99 ${time(series.p99_us)}, max ${time(series.max_us)}`),
    stepChart(series, steps),
    element("h3", {}, "A typical step"),
    breakdownView(series, data.breakdown_parts),
  ];
}

function addSteps(data) {
  const all = data.explain.series;
  if (all.length === 0) return;
  if (data.explain.step_source === "none")
    return addSection("steps", "Breakdown", breakdownView(all[0], data.breakdown_parts));
  const view = element("div", {}, seriesView(data, 0));
  const chooser = element("select", {
    "aria-label": "Which steps", onchange: () => replace(view, seriesView(data, chooser.selectedIndex)),
  }, all.map((series) => element("option", {}, series.name)));
  addSection("steps", "Steps", all.length > 1 && element("div", { class: "controls" }, chooser), view);
}
