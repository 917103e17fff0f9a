figures.shapes = (models) => {
  const cases = models.find((model) => model.cases).cases;
  const [batches, lengths] = ["batch", "tokens"].map((key) => [...new Set(cases.map((size) => size[key]))]);
  let step = 0;

  const model = choice(models.map((offered) => offered.name), () => go(0));
  const batch = choice(batches.map(String), () => go(step));
  const length = choice(lengths.map(String), () => go(step));
  batch.value = Math.max(batches.indexOf(1), 0);
  length.value = lengths.includes(2048) ? lengths.indexOf(2048) : lengths.length - 1;
  const table = make("table", {});
  const readout = make("p", { class: "readout", "aria-live": "polite" });
  const totals = make("p", { class: "totals" });

  const shape = (sizes) => `[${sizes.join(", ")}]`;
  function scaled(value, unit) {
    if (value === null) return "not counted";
    const power = Math.min(Math.floor(Math.log10(value || 1) / 3), 6);
    return `${(value / 1000 ** power).toFixed(power ? 2 : 0)} ${" kMGTPE"[power].trim()}${unit}`;
  }

  function go(to) {
    const shown = models[model.value].cases?.find((size) => size.batch === batches[batch.value] && size.tokens === lengths[length.value]);
    const steps = shown?.blocks.flatMap((block) => block.operations.map((operation) => ({ block, operation }))) ?? [];
    if (!steps.length) {
      table.replaceChildren();
      [readout.textContent, totals.textContent] = ["This model's blocks could not be traced.", ""];
      return;
    }
    step = (to + steps.length) % steps.length;
    const { block, operation } = steps[step];
    const largest = Math.max(...block.operations.map((step) => step.flops));
    const heads = ["Operation", "In", "Weight or other factor", "Out", "FLOPs", ""];
    const head = make("thead", {}, make("tr", {}, ...heads.map((text) => make("th", {}, text))));
    table.replaceChildren(head, make("tbody", {}, ...block.operations.map((step) =>
      make("tr", { class: step === operation ? "lit" : "" },
        make("td", {}, step.name),
        ...[step.input, step.operand, step.output].map((sizes) => make("td", {}, make("code", { class: "shape" }, shape(sizes)))),
        make("td", { class: "right" }, scaled(step.flops, "")),
        make("td", { style: "min-width: 4rem" }, make("div", { class: `bar ${step.kind}`, style: `width: ${100 * step.flops / largest}%` }))))));

    const { attention } = block;
    const about = {
      weight: "Each token's vector meets a weight matrix, so the cost grows with T.",
      attention: attention ? `q is ${shape(attention.q)}, k is ${shape(attention.k)} and v is ${shape(attention.v)}. `
        + `The scores take ${scaled(attention.score_bytes, "B")} in bfloat16. No weights take part.` : "No weights take part.",
      convolution: "A short filter slides along the tokens.",
      mixing: "Activations multiply activations; the shapes are those of the first such product.",
      unknown: "The tracer has no rule for this operator.",
    };
    readout.replaceChildren(make("b", {}, `Step ${step + 1} of ${steps.length}, ${block.kind} block (×${block.count}): ${operation.name}. `),
      `${about[operation.kind]} ${operation.flops === null ? "" : `${operation.flops.toLocaleString("en")} FLOPs.`}`);
    totals.textContent = `This block: weights ${scaled(block.weight_flops, "FLOP")}, attention ${scaled(block.attention_flops, "FLOP")} `
      + `(${percent(block.attention_share)}). In the whole model, with its output layer, attention is ${percent(shown.attention_share)}.`
      + `${shown.past_context ? " This length is past the model's context." : ""}`;
  }

  const follow = () => { model.value = switcher.value; go(0); };
  switcher.addEventListener("change", follow);
  follow();
  return [
    controls(labelled("Model", model), labelled("B", batch), labelled("T", length), button("Back", () => go(step - 1)), button("Next", () => go(step + 1))),
    readout, make("div", { class: "scroll" }, table), totals,
  ];
};
