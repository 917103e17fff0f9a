figures.cosines = ({ pairs, cases }) => {
  const BINS = 81;
  const size = choice(cases.map((sample) => String(sample.d)), () => draw(cases[size.value].cosines, "The report's sample"));
  size.value = Math.max(cases.length - 2, 0);
  const chart = make("svg", { viewBox: "0 0 420 178", role: "img", "aria-label": "Histogram of the cosines of random pairs" });
  const readout = make("p", { class: "readout", "aria-live": "polite" });

  const gaussian = () => Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());
  function randomCosine(d) {
    const [a, b] = [0, 1].map(() => Array.from({ length: d }, gaussian));
    return dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
  }

  function draw(cosines, name) {
    const { d, expected } = cases[size.value];
    const across = (cosine) => 210 + 200 * cosine;
    const counts = Array(BINS).fill(0);
    for (const cosine of cosines) counts[Math.min(Math.floor((cosine + 1) / 2 * BINS), BINS - 1)] += 1;
    const tallest = Math.max(...counts);
    const text = (x, y, words, anchor) => make("text", { x, y, "text-anchor": anchor, "font-size": 14 }, words);
    chart.replaceChildren(
      make("rect", { x: across(-expected), y: 14, width: 400 * expected, height: 126, fill: "var(--orange)", opacity: 0.4 }),
      ...counts.map((count, bin) => make("rect", { x: 10 + 400 * bin / BINS, y: 140 - 120 * count / tallest, width: 400 / BINS - 0.6, height: 120 * count / tallest, fill: "var(--blue)" })),
      make("line", { x1: 10, x2: 410, y1: 140, y2: 140, stroke: "var(--grey)" }),
      ...[-1, -0.5, 0, 0.5, 1].map((tick) => text(across(tick * 0.98), 156, fixed(tick, 1), "middle")),
      text(210, 174, "cosine", "middle"), text(10, 12, `tallest bar: ${tallest} pairs`, "start"));
    const mean = cosines.reduce((total, cosine) => total + cosine) / pairs;
    const spread = Math.sqrt(cosines.reduce((total, cosine) => total + (cosine - mean) ** 2, 0) / (pairs - 1));
    readout.textContent = `${name} at d = ${d}: the spread is ${fixed(spread, 4)}, and 1/√d is ${fixed(expected, 4)}.`;
  }

  const resample = () => draw(Array.from({ length: pairs }, () => randomCosine(cases[size.value].d)), "A new sample");
  size.dispatchEvent(new Event("change"));
  return [controls(labelled("d", size), button("Resample", resample)), chart, readout];
};
