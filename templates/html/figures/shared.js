// Each moving figure is a function from its step's numbers to the elements that it shows.
const figures = {};
const switcher = document.getElementById("model");
const DRAWN = new Set(["svg", "line", "circle", "rect", "text", "polygon", "g"]);

// Text is only ever added as text, never as markup.
function make(tag, attributes, ...children) {
  const element = DRAWN.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    name.startsWith("on") ? element.addEventListener(name.slice(2), value) : element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

const button = (label, onclick) => make("button", { type: "button", onclick }, label);
const labelled = (label, control) => (control.setAttribute("aria-label", label), make("label", {}, `${label} `, control));
const choice = (labels, onchange) => make("select", { onchange }, ...labels.map((label, value) => make("option", { value }, label)));
const controls = (...children) => make("div", { class: "controls" }, ...children);
const fixed = (value, places) => (Number(value.toFixed(places)) + 0).toFixed(places).replace("-", "−");
// Never 0% or 100% unless it is exactly that.
const percent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : share >= 0.9995 && share < 1 ? ">99.9%" : `${fixed(100 * share, 1)}%`);
const bar = (share) => make("td", { style: "width: 45%" }, make("div", { class: "bar", style: `width: ${100 * share}%` }));
const dot = (a, b) => a.reduce((total, value, place) => total + value * b[place], 0);
