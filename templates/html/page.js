// The page's own controls. Without JavaScript every model's panel is shown, and every figure is still.
const root = document.documentElement;
root.classList.add("scripted");
document.querySelector(".settings").hidden = false;

function showChosenModel() {
  // Panels differ in height, so hold on to what the reader is looking at.
  const anchor = [...document.querySelectorAll("main > *")].find((one) => one.getBoundingClientRect().top >= 0);
  const before = anchor?.getBoundingClientRect().top;
  for (const panel of document.querySelectorAll(".panel")) panel.hidden = panel.dataset.model !== switcher.value;
  if (anchor && scrollY) scrollBy(0, anchor.getBoundingClientRect().top - before);
}
switcher.addEventListener("change", showChosenModel);
showChosenModel();

document.getElementById("theme").addEventListener("click", () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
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

for (const holder of document.querySelectorAll(".moving")) {
  const draw = figures[holder.dataset.figure];
  if (!draw) continue;
  holder.prepend(make("div", { class: "live" }, ...draw(JSON.parse(holder.querySelector("script").textContent))));
  holder.classList.add("is-live");
}
