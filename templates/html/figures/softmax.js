// `rest` stands for the tokens that are not listed, as pairs of a score and how many tokens have about that score.
figures.softmax = ({ tokens, scores, rest = [] }) => {
  const top = Math.max(...scores);
  const others = rest.reduce((total, [, count]) => total + count, 0);
  const names = [...tokens.map((text) => make("bdi", { class: "token" }, text)), ...(others ? [`the other ${others.toLocaleString("en")}`] : [])];
  const temperature = make("input", { type: "range", min: 0.1, max: 3, step: 0.1, value: 1, oninput: draw });
  const [shown, table] = [make("output", {}), make("table", { style: "width: 100%" })];
  const drawn = make("p", { class: "readout", "aria-live": "polite" });

  function chances() {
    const weight = (score) => Math.exp((score - top) / temperature.value);
    const weights = [...scores.map(weight), rest.reduce((total, [score, count]) => total + count * weight(score), 0)];
    const total = weights.reduce((sum, each) => sum + each);
    // No chance is ever exactly 0 or 1, though a float may not be able to tell.
    return names.map((_, place) => Math.min(Math.max(weights[place] / total, Number.MIN_VALUE), names.length > 1 ? 1 - Number.EPSILON : 1));
  }

  function draw() {
    shown.value = fixed(Number(temperature.value), 1);
    drawn.replaceChildren();
    table.replaceChildren(
      make("tr", {}, make("th", {}, "Token"), make("th", { class: "right" }, "Score"), make("th", {}), make("th", { class: "right" }, "Chance")),
      ...chances().map((chance, place) => make("tr", {},
        make("td", {}, names[place]), make("td", { class: "right" }, place < scores.length ? fixed(scores[place], 2) : ""),
        bar(chance), make("td", { class: "right result" }, percent(chance)))));
  }

  function sample() {
    const now = chances();
    const picks = Array.from({ length: 10 }, () => {
      let left = Math.random();
      const place = now.findIndex((chance, at) => (left -= chance) < 0 || at === now.length - 1);
      return place < tokens.length ? names[place].cloneNode(true) : "(another)";
    });
    drawn.replaceChildren("Ten draws:", ...picks.flatMap((pick) => [" ", pick]));
  }

  draw();
  return [controls(labelled("Temperature", temperature), shown, button("Sample", sample)), table, drawn];
};
