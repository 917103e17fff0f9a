// A table too wide for a small screen becomes a stack of labelled rows, so that no column hides off to the side.
function fitTables() {
  const holders = [...document.querySelectorAll(".scroll:has(thead):not(:has([colspan], thead tr + tr))")];
  for (const holder of holders) holder.classList.remove("stacked");
  for (const holder of holders.filter(({ scrollWidth, clientWidth }) => innerWidth < 760 && scrollWidth > clientWidth + 1)) {
    const [head, ...rows] = holder.querySelector("table").rows;
    for (const cell of rows.flatMap((row) => [...row.cells]).filter((cell) => !cell.querySelector(".label"))) {
      cell.classList.toggle("nothing", ["", "–"].includes(cell.textContent));
      // A copy of the heading itself, since a formula has no form as plain text.
      const label = make("span", { class: "label" }, ...head.cells[cell.cellIndex].cloneNode(true).childNodes);
      cell.replaceChildren(label, make("span", { class: "value" }, ...cell.childNodes));
    }
    queueMicrotask(() => holder.classList.add("stacked")); // once all are measured
  }
}
let fittedWidth = innerWidth;
addEventListener("resize", () => fittedWidth !== innerWidth && ((fittedWidth = innerWidth), fitTables()));
// After whatever can show or refill a table. `toggle` does not bubble.
document.addEventListener("toggle", (event) => event.target.querySelector(".scroll") && fitTables(), true);
document.addEventListener("change", fitTables);
document.addEventListener("click", (event) => event.target.matches(".live button") && fitTables());
fitTables();

for (const block of document.querySelectorAll(".searchable")) {
  // So that "GPT-2" finds gpt2, and -1234 finds −1,234.
  const plain = (text) => text.toLowerCase().replaceAll("−", "-").replaceAll("␣", " ").replace(/(?<=\d),(?=\d{3})|(?<=[\p{L}\d])[-_](?=[\p{L}\d])/gu, "");
  const texts = new Map([...block.querySelectorAll("tbody tr")].map((row) => (
    [row, plain([...row.cells].map((cell) => (cell.querySelector(".value") ?? cell).textContent).join(" "))])));
  const found = make("output", {});
  const box = make("input", { type: "search", autocomplete: "off", oninput() {
    const words = plain(box.value).split(/\s+/).filter(Boolean);
    // Only the screen leaves these out: paper has every row.
    const keep = (part, kept) => part.classList.toggle("unmatched", words.length > 0 && !kept);
    for (const [row, text] of texts) keep(row, words.every((word) => text.includes(word)));
    let below = false; // whether anything is left under this heading
    for (const part of [...block.children].slice(1).reverse()) {
      const hasRows = Boolean(part.querySelector("tbody tr:not(.unmatched)"));
      keep(part, part.matches("h4") ? below : hasRows);
      below = !part.matches("h4") && (below || hasRows);
    }
    found.value = words.length ? `${block.querySelectorAll("tbody tr:not(.unmatched)").length} of ${texts.size}` : "";
    fitTables();
  } });
  block.prepend(controls(labelled(block.dataset.label, box), found));
}

// On paper nothing can be unfolded later.
const folded = [];
addEventListener("beforeprint", () => {
  folded.push(...document.querySelectorAll("main details:not([open])"));
  for (const part of folded) part.open = true;
});
addEventListener("afterprint", () => {
  for (const part of folded.splice(0)) part.open = false;
});
