// The page of diff.

const ratioText = (ratio) =>
  ratio < 3 ? `${ratio < 1 ? "" : "+"}${(100 * (ratio - 1)).toFixed(1)}%` : ratio < 1000 ? `${ratio.toFixed(1)}×` : ">1000×";

/** Each run is a column of its steps, with a bar at their median. */
function runsChart(steps, times) {
  const side = (name, paint) => steps[`${name}_runs`].map((run, i) =>
    ({ ...run, side: name, paint: run.set_aside ? "grey" : paint, times: times[name][i] }));
  const runs = [...side("base", "blue"), ...side("new", "orange")];
  const counting = runs.filter((run) => !run.set_aside);
  const most = Math.min(largest(counting.flatMap((run) => run.times)), 2 * largest(counting.map((run) => run.median_us)));
  const place = (i) => (i + 0.5 + (runs[i].side === "new" ? 1 : 0)) / (runs.length + 1);
  const baseRuns = steps.base_runs.length;
  return [
    chart({
      label: "The step times of each run", height: 240, most, show: time,
      xLabels: () => [[(place(0) + place(baseRuns - 1)) / 2, "base"], [(place(baseRuns) + place(runs.length - 1)) / 2, "new"]],
      draw: ({ width, x, y }) => runs.map((run, i) => {
        const half = Math.min((0.38 * width) / (runs.length + 1), 60);
        const level = (micros) => y(Math.min(micros, most));
        return shape("g", { fill: color(run.paint) },
          shape("title", {}, `${run.label}: median ${time(run.median_us)}`),
          run.times.map((micros, step) => shape("circle", {
            cx: x(place(i)) + half * ((2 * step + 1) / run.times.length - 1), cy: level(micros), r: 2, opacity: 0.45,
          })),
          shape("rect", { x: x(place(i)) - half, width: 2 * half, y: level(run.median_us) - 1.5, height: 3 }));
      }),
    }),
    hint("A dot is a step, and a bar is its run's median. Times past the top of the scale are drawn at the top."),
  ];
}

function changeColumns(timeOf) {
  const figure = (heading, value, show) => ({ heading, value: (row) => value(timeOf(row)), show });
  return [
    textColumn("name", "name"),
    figure("a step", (t) => t.new_us - t.base_us, signedTime),
    figure("change", (t) => t.ratio, ratioText),
    figure("likely", (t) => t.low, (low, row) =>
      timeOf(row).tested ? `${ratioText(low)} to ${ratioText(timeOf(row).high)}` : "not tested"),
    figure("base", (t) => t.base_us, time),
    figure("new", (t) => t.new_us, time),
  ];
}

function drawDiffPage({ diff, run_times, remarks }) {
  const [first, ...others] = diff.steps;
  const sentences = (steps) => steps.summary.map((sentence) => element("p", {}, sentence));
  addSection("summary", "",
    element("h1", { class: `verdict-${diff.verdict}` }, diff.verdict[0].toUpperCase() + diff.verdict.slice(1)),
    sentences(first),
    others.map((steps) => [element("h3", {}, `${steps.name}: ${steps.verdict}`), sentences(steps)]),
    diff.warnings.map((warning) => notice("warning", "warning", warning)));
  addSection("runs", "Runs", runsChart(first, run_times));
  addTable("changes", "What changed", [...changeColumns((row) => row), textColumn("remarks", "remarks")],
    diff.changes.map((change, i) => ({ ...change, remarks: remarks[i] })));
  const oneSided = [textColumn("name", "name"), textColumn("in", "within"), timeColumn("a step", "total_us")];
  addTable("appeared", "Appeared", oneSided, diff.appeared);
  addTable("vanished", "Vanished", oneSided, diff.vanished);
  addTable("total", "Total time", changeColumns((row) => row.total), diff.spans);
  addTable("self", "Self time", changeColumns((row) => row.self), diff.spans);
}
