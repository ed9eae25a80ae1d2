// What the charts share: a frame that follows the page's width, and a vertical axis.

const PLOT = { left: 68, right: 12, top: 10, bottom: 24 };

/** Round values from 0 to about `most`, in steps that suit units of `base`. */
function linearTicks(most, base) {
  const unit = base ** Math.floor(Math.log(most / 4) / Math.log(base));
  const factors = base === 2 ? [1, 2] : [1, 2, 5, 10];
  const step = unit * (factors.find((factor) => most / (unit * factor) <= 5) ?? base);
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, i) => i * step);
}

/**
 * `draw(plot)` gives the shapes. `plot` has `width`, `x(fraction)`, `y(value)` and `floor`.
 * With `least` the axis is logarithmic, from there up. The result has a `redraw()`.
 */
function chart({ label, height, most, least, show, base = 10, xLabels, draw }) {
  const frame = element("div", { class: "chart", role: "img", "aria-label": label, style: `height:${height}px` });
  const top = Math.max(most, 1e-3) * 1.04;
  const floor = height - PLOT.bottom;
  const share = least ? (value) => Math.log(Math.max(value, least) / least) / Math.log(top / least)
                      : (value) => value / top;
  const y = (value) => floor - (floor - PLOT.top) * share(value);
  const ticks = least ? [] : linearTicks(top, base);
  for (let decade = 10 ** Math.floor(Math.log10(least)); least && decade < top; decade *= 10) {
    const factors = top / least > 1000 ? [1] : [1, 3];
    ticks.push(...factors.map((factor) => factor * decade).filter((tick) => tick >= least && tick <= top));
  }

  frame.redraw = () => {
    const width = Math.max(frame.clientWidth - PLOT.left - PLOT.right, 1);
    const x = (fraction) => PLOT.left + width * fraction;
    const anchor = (fraction) => (fraction <= 0 ? "start" : fraction > 0.97 ? "end" : "middle");
    frame.plotWidth = width;
    replace(frame, shape("svg", { width: "100%", height },
      ticks.map((tick) => [
        shape("line", { class: "grid", x1: x(0), x2: x(1), y1: y(tick), y2: y(tick) }),
        shape("text", { x: x(0) - 8, y: y(tick) + 4, "text-anchor": "end" }, tick === 0 ? "0" : show(tick)),
      ]),
      xLabels(width).map(([fraction, text]) =>
        shape("text", { x: x(fraction), y: height - 6, "text-anchor": anchor(fraction) }, text)),
      draw({ width, x, y, floor })));
  };
  new ResizeObserver(frame.redraw).observe(frame);
  return frame;
}

/** As many fractions from 0 to 1 as there is room to label. */
function evenFractions(width) {
  const count = Math.max(Math.floor(width / 150), 1);
  return Array.from({ length: count + 1 }, (_, i) => i / count);
}

const polyline = (points, stroke, attributes = {}) =>
  shape("polyline", { class: "curve", stroke: color(stroke), points: points.join(" "), ...attributes });
