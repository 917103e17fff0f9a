// `attention` holds each head's weight on every token or, with `positions`, on those that it weighs most.
figures.heads = ({ blocks, attention, tokens, first }) => {
  const withHeads = blocks.filter((shares) => shares.heads.length);
  const rows = Math.max(...blocks.map((shares) => shares.heads.length));
  const most = Math.max(...blocks.flatMap((shares) => shares.heads.map(Math.abs))) || 1;
  const [left, width] = [36, 300];
  const [wide, high] = [width / blocks.length, Math.min(16, 260 / rows)];
  const every = (count) => [1, 2, 5, 10, 20].find((step) => count <= 8 * step) ?? 50;
  const text = (x, y, words, more = {}) => make("text", { x, y, "font-size": 12, "text-anchor": "middle", ...more }, words);

  const block = choice(withHeads.map((shares) => String(shares.block)), () => go(block.value, head.value));
  const head = choice([...Array(rows).keys()].map(String), () => go(block.value, head.value));
  const frame = make("rect", { width: wide, height: high, fill: "none", stroke: "var(--ink)", "stroke-width": 2 });
  const cells = withHeads.flatMap((shares, at) => shares.heads.map((share, row) => make("rect", {
    x: left + wide * blocks.indexOf(shares), y: 2 + high * row, width: wide, height: high,
    style: `cursor: pointer; stroke: var(--line); stroke-width: 0.4; fill: var(--${share < 0 ? "red" : "blue"}); fill-opacity: ${Math.abs(share) / most}`,
    onclick: () => go(at, row),
  })));
  const bottom = 2 + high * rows;
  const map = make("svg", { viewBox: `0 0 ${left + width + 6} ${bottom + 34}`, role: "img", "aria-label": "Each head's share, by block" },
    ...cells, frame,
    ...blocks.flatMap((shares, at) => (at % every(blocks.length) ? [] : text(left + wide * (at + 0.5), bottom + 14, String(shares.block)))),
    ...[...Array(rows).keys()].flatMap((row) => (row % every(rows) ? [] : text(left - 10, 6 + high * (row + 0.5), String(row)))),
    text(left + width / 2, bottom + 30, "block"), text(-bottom / 2, 11, "head", { transform: "rotate(-90)" }));
  const scale = make("p", { class: "scale" }, `${fixed(-most, 2)} `,
    make("i", { style: "--stops: var(--red), transparent, var(--blue)" }), ` ${fixed(most, 2)} share of the lead`);
  const readout = make("p", { class: "readout", "aria-live": "polite" });
  const table = make("table", { style: "width: 100%" });

  function go(at, wanted) {
    const shares = withHeads[at];
    const row = Math.min(wanted, shares.heads.length - 1);
    [block.value, head.value] = [at, row];
    frame.setAttribute("x", left + wide * blocks.indexOf(shares));
    frame.setAttribute("y", 2 + high * row);
    const seen = attention.find((other) => other.block === shares.block);
    const weights = seen?.weights[row] ?? [];
    const positions = seen?.positions?.[row] ?? [...weights.keys()];
    const which = seen?.positions ? `the ${weights.length} of ${tokens.length} tokens that it weighs most` : "each token";
    readout.replaceChildren(make("b", {}, `Head ${shares.block}.${row} has a share of ${fixed(shares.heads[row], 2)}. `),
      weights.length ? `Its weight, from the last position, on ${which}:` : "Its weights were not read.");
    table.replaceChildren(...weights.map((weight, place) => make("tr", {},
      make("td", { class: "right" }, String(positions[place])),
      make("td", {}, make("bdi", { class: "token" }, tokens[positions[place]])),
      bar(weight), make("td", { class: "right" }, percent(weight)))));
  }

  go(withHeads.findIndex((shares) => shares.block === first.block), first.head);
  return [
    controls(labelled("Block", block), labelled("Head", head)),
    make("div", { class: "stage", style: "align-items: start" }, make("div", {}, map, scale), make("div", {}, readout, table)),
  ];
};
