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
  switcher.value = ([...switcher.options].find((option) => option.text === choices.get("model")) ?? firstChoice)?.value;
  if (["light", "dark"].includes(choices.get("theme"))) root.dataset.theme = choices.get("theme");
  for (const part of document.querySelectorAll("main [data-model]")) part.hidden = part.dataset.model !== switcher.value;
}
switcher.setAttribute("autocomplete", "off"); // or the browser puts back a choice without telling the page
recall();
addEventListener("pageshow", recall);
addEventListener("popstate", remember);

switcher.addEventListener("change", () => {
  // Panels differ in height, so hold on to what the reader is looking at.
  const parts = [...document.querySelectorAll("main > :not([data-model], .answer), main > .answer[open] > *")];
  const anchor = parts.find((part) => part.getBoundingClientRect().bottom > 60);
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

const nav = document.querySelector("nav");
const links = [...contents.querySelectorAll("a")];
function markPlace() {
  // The last sections are too short to reach the top of the window.
  const line = scrollY && scrollY + innerHeight >= root.scrollHeight - 1 ? innerHeight : 120;
  const current = links.findLast((link) => document.getElementById(link.hash.slice(1)).getBoundingClientRect().top < line) ?? links[0];
  if (!current || current.hasAttribute("aria-current")) return;
  nav.querySelector("[aria-current]")?.removeAttribute("aria-current");
  current.setAttribute("aria-current", "true");
  nav.querySelector(".place").textContent = current.text;
  const { top, bottom } = current.getBoundingClientRect();
  if (wide.matches && (top < 80 || bottom > innerHeight - 20)) nav.scrollTop += top - innerHeight / 2;
}
addEventListener("scroll", markPlace, { passive: true });
markPlace();

// From anywhere, M or the button after each heading goes to the menus, and Escape comes back.
let cameFrom;
function toMenus() {
  if (!nav.contains(document.activeElement)) cameFrom = document.activeElement;
  (switcher.options.length > 1 ? switcher : document.getElementById("theme")).focus({ preventScroll: true });
}
for (const heading of document.querySelectorAll("main :is(h2, h3, h4)")) {
  heading.after(make("button", { type: "button", class: "to-menus", onclick: toMenus }, "Model, theme and contents (M). Escape comes back"));
}
addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=range], [type=checkbox]), select") || event.ctrlKey || event.metaKey || event.altKey;
  if (event.key.toLowerCase() === "m" && !typing) (event.preventDefault(), toMenus());
  if (event.key === "Escape" && nav.contains(event.target)) (event.target.blur(), cameFrom?.focus({ preventScroll: true }));
});

const answers = [...document.querySelectorAll("details.answer")];
const everyAnswer = contents.querySelector(".answers input");
everyAnswer.parentElement.hidden = !answers.length;
function showAnswers(shown) {
  everyAnswer.checked = shown;
  for (const answer of answers) answer.open = shown;
}
showAnswers(choices.get("answers") === "shown");
everyAnswer.addEventListener("change", () => {
  everyAnswer.checked ? choices.set("answers", "shown") : choices.delete("answers");
  remember();
  showAnswers(everyAnswer.checked);
});

// A link from the text shows what it leads to: the model that it names, and whatever is folded there.
function reveal(link) {
  const target = document.getElementById(link.hash.slice(1));
  const option = [...switcher.options].find(({ text }) => text === new URLSearchParams(link.search).get("model"));
  if (option && option.value !== switcher.value) {
    switcher.value = option.value;
    switcher.dispatchEvent(new Event("change", { bubbles: true }));
  }
  for (let part = target; part; part = part.parentElement) if (part.matches("details")) part.open = true;
  if (!link.closest("td, .finding")) return; // only one who looks for a number is shown the answers
  for (let part = target.nextElementSibling; part && !part.matches("h2, h3"); part = part.nextElementSibling) {
    for (const answer of answers.filter((folded) => part.contains(folded))) answer.open = true;
  }
}

// The page holds its tables compressed. Without scripts, a link leads to the file beside the report.
const tables = JSON.parse(document.getElementById("tables")?.textContent ?? "{}");
async function download(address) {
  const bytes = Uint8Array.from(atob(tables[address]), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const file = await new Response(stream, { headers: { "Content-Type": "text/csv;charset=utf-8" } }).blob();
  make("a", { href: URL.createObjectURL(file), download: decodeURIComponent(address).replaceAll("/", "-") }).click();
}

document.querySelector("main").addEventListener("click", (event) => {
  const link = event.target.closest("a");
  const address = link?.getAttribute("href") ?? "";
  if (link?.hasAttribute("download") && address in tables) {
    event.preventDefault();
    download(address);
  } else if (/^[?#]/.test(address) && document.getElementById(link.hash.slice(1)) && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    reveal(link);
    location.hash = link.hash;
    document.getElementById(link.hash.slice(1)).scrollIntoView();
  }
});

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
