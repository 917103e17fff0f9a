figures.layer = ({ x, rows }) => {
  let step = 0;
  const way = choice(["by rows", "by columns"], () => go(0));
  const grid = make("table", { class: "cells" });
  const readout = make("p", { class: "readout", "aria-live": "polite" });
  const cell = (text, lit) => make("td", { class: lit ? "lit" : "" }, text);
  const bare = () => make("td", { class: "bare" });

  function go(to) {
    const byRows = way.value === "0";
    const steps = byRows ? rows.length : x.length;
    step = (to + steps) % steps;
    const soFar = (row, out) => byRows ? (out <= step ? fixed(dot(row, x), 2) : "") : fixed(dot(row.slice(0, step + 1), x), 2);
    grid.replaceChildren(
      make("tr", {}, make("th", {}, "x"), ...x.map((value, place) => cell(fixed(value, 1), byRows || place === step))),
      make("tr", {}, make("th", { colspan: x.length + 2 }), make("th", { class: "center" }, "y")),
      ...rows.map((row, out) => make("tr", {},
        make("th", {}, out ? "" : "W"),
        ...row.map((value, place) => cell(fixed(value, 1), (byRows ? out : place) === step)),
        bare(), make("td", { class: `result ${!byRows || out === step ? "lit" : ""}` }, soFar(row, out)))));
    readout.textContent = `Step ${step + 1} of ${steps}. ` + (byRows
      ? `Row ${step} · x = ${rows[step].map((value, place) => fixed(value * x[place], 2)).join(" + ").replaceAll("+ −", "− ")} = ${fixed(dot(rows[step], x), 2)}.`
      : `Add ${fixed(x[step], 1)} times column ${step} to y: [${rows.map((row) => fixed(row[step] * x[step], 2)).join(", ")}].`);
  }

  go(0);
  return [
    controls(labelled("Read", way), button("Back", () => go(step - 1)), button("Next", () => go(step + 1))),
    make("div", { class: "stage" }, make("div", { class: "scroll" }, grid), readout),
  ];
};
