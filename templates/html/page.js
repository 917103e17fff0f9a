// The page's own controls. Without JavaScript every model's panel is shown, and every figure is still.
const root = document.documentElement;
root.classList.add("scripted");
document.querySelector(".settings").hidden = false;

// The reader's choices live in the address, so that they survive Back, a reload, and being sent to someone else.
const choices = new URLSearchParams(location.search);
function remember() {
  const address = new URL(location);
  address.search = choices;
  try {
    history.replaceState(history.state, "", address);
  } catch {
    // A sandboxed frame has no address of its own.
  }
}
const firstChoice = switcher.querySelector("[selected]");
function recall() {
  switcher.value = ([...switcher.options].find((option) => option.text === choices.get("model")) ?? firstChoice).value;
  if (["light", "dark"].includes(choices.get("theme"))) root.dataset.theme = choices.get("theme");
  for (const panel of document.querySelectorAll(".panel")) panel.hidden = panel.dataset.model !== switcher.value;
}
switcher.setAttribute("autocomplete", "off"); // or the browser puts back a choice without telling the page
recall();
addEventListener("pageshow", recall);
addEventListener("popstate", remember);

switcher.addEventListener("change", () => {
  // Panels differ in height, so hold on to what the reader is looking at.
  const anchor = [...document.querySelectorAll("main > *")].find((one) => one.getBoundingClientRect().bottom > 60);
  const before = anchor?.getBoundingClientRect().top;
  choices.set("model", switcher.selectedOptions[0].text);
  remember();
  recall();
  if (anchor && scrollY) scrollBy(0, anchor.getBoundingClientRect().top - before);
});

document.getElementById("theme").addEventListener("click", () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  choices.set("theme", dark ? "light" : "dark");
  remember();
  recall();
});

const contents = document.getElementById("contents");
const wide = matchMedia("(min-width: 1100px)");
const fitContents = () => (contents.open = wide.matches);
wide.addEventListener("change", fitContents);
contents.querySelector("ol").addEventListener("click", fitContents);
fitContents();

const links = [...contents.querySelectorAll("a")];
addEventListener("scroll", () => {
  const current = links.findLast((link) => document.getElementById(link.hash.slice(1)).getBoundingClientRect().top < 120);
  for (const link of links) link === current ? link.setAttribute("aria-current", "true") : link.removeAttribute("aria-current");
}, { passive: true });

for (const term of document.querySelectorAll("dfn")) {
  const tip = term.querySelector(".tip");
  const place = () => {
    const box = term.getBoundingClientRect();
    const below = box.bottom + 130 < innerHeight;
    tip.style.left = `${Math.max(16, Math.min(box.left, root.clientWidth - 368))}px`;
    tip.style.top = below ? `${box.bottom + 6}px` : "auto";
    tip.style.bottom = below ? "auto" : `${innerHeight - box.top + 6}px`;
  };
  term.addEventListener("pointerenter", place);
  term.addEventListener("focus", place);
  addEventListener("scroll", () => document.activeElement === term && place(), { passive: true });
  term.addEventListener("keydown", (event) => event.key === "Escape" && term.blur());
}

{% include "html/moving.js" %}
