for (const holder of document.querySelectorAll(".moving")) {
  const draw = figures[holder.dataset.figure];
  if (!draw) continue;
  holder.prepend(make("div", { class: "live" }, ...draw(JSON.parse(holder.querySelector("script").textContent))));
  holder.classList.add("is-live");
  // A browser that put back a control's old value would not redraw the figure.
  for (const control of holder.querySelectorAll("select, input")) control.setAttribute("autocomplete", "off");
}
