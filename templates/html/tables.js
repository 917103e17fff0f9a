// A table too wide for a small screen becomes a stack of labelled rows, so that no column hides off to the side.
function fitTables() {
  const holders = [...document.querySelectorAll(".scroll:has(thead)")];
  for (const holder of holders) holder.classList.remove("stacked");
  for (const holder of holders.filter((one) => innerWidth < 760 && one.scrollWidth > one.clientWidth + 1)) {
    const [head, ...rows] = holder.querySelector("table").rows;
    const labels = [...head.cells].map((cell) => cell.innerText);
    for (const cell of rows.flatMap((row) => [...row.cells])) {
      cell.dataset.label = labels[cell.cellIndex];
      cell.classList.toggle("nothing", cell.textContent === "–");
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
  const plain = (text) => text.toLowerCase().replaceAll("−", "-").replaceAll("␣", " ").replace(/(?<=\d),(?=\d{3})/g, "");
  const rows = [...block.querySelectorAll("tbody tr")];
  const found = make("output", {});
  const box = make("input", { type: "search", autocomplete: "off", oninput() {
    const words = plain(box.value).split(/\s+/).filter(Boolean);
    for (const row of rows) {
      const text = plain([...row.cells].map((cell) => cell.textContent).join(" "));
      row.hidden = !words.every((word) => text.includes(word));
    }
    for (const part of block.querySelectorAll(":scope > :is(.scroll, p, ul)")) {
      part.hidden = words.length > 0 && !part.querySelector("tbody tr:not([hidden])");
    }
    let below = false; // whether anything is left under this heading
    for (const part of [...block.children].reverse()) {
      if (part.matches("h4")) [part.hidden, below] = [words.length > 0 && !below, false];
      else below ||= !!part.querySelector("tbody tr:not([hidden])");
    }
    found.value = words.length ? `${rows.filter((row) => !row.hidden).length} of ${rows.length}` : "";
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
