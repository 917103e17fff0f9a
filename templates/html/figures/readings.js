figures.readings = (data) => {
  const { x } = data;
  const stillness = matchMedia("(prefers-reduced-motion: reduce)");
  let { angle, length } = data;
  let turning = false;
  let frame;

  const plane = make("svg", { viewBox: "-3.2 -3.2 6.4 6.4", role: "img", "aria-label": "The arrows x and w, and the shadow of x on w" });
  plane.style.cssText = "max-width: min(21rem, 70vw); touch-action: none; cursor: grab"; // leaves a margin to scroll by
  const readout = make("div", { class: "readout" });
  const angleControl = make("input", { type: "range", min: 0, max: 359, oninput: () => set(angleControl.value * Math.PI / 180, length) });
  const lengthControl = make("input", { type: "range", min: 0.2, max: 3, step: 0.1, oninput: () => set(angle, Number(lengthControl.value)) });
  const play = button("Play", () => turn(!turning));

  const line = ([x1, y1], [x2, y2], stroke, width, more) => make("line", { x1, y1: -y1, x2, y2: -y2, stroke, "stroke-width": width, ...more });
  const arrow = (tip, colour, name) => {
    const size = Math.hypot(...tip);
    const turned = make("g", { transform: `rotate(${-Math.atan2(tip[1], tip[0]) * 180 / Math.PI})` },
      line([0, 0], [size - 0.15, 0], colour, 0.05),
      make("polygon", { points: `${size},0 ${size - 0.24},0.1 ${size - 0.24},-0.1`, fill: colour }));
    const lift = name === "x" ? -0.18 : 0.38;
    return [turned, make("text", { x: tip[0] - 0.2, y: lift - tip[1], "font-size": 0.32, style: `fill: ${colour}` }, name)];
  };

  function draw() {
    const along = [Math.cos(angle), Math.sin(angle)];
    const w = along.map((part) => part * length);
    const cosine = Math.cos(angle - Math.atan2(x[1], x[0]));
    const projection = dot(x, along);
    const shadow = along.map((part) => part * projection);
    plane.replaceChildren(
      line([-3.1, 0], [3.1, 0], "var(--line)", 0.02), line([0, -3.1], [0, 3.1], "var(--line)", 0.02),
      make("circle", { r: length, fill: "none", stroke: "var(--line)", "stroke-width": 0.03 }),
      line([0, 0], shadow, "var(--green)", 0.16, { opacity: 0.45 }),
      line(x, shadow, "var(--grey)", 0.02, { "stroke-dasharray": 0.07 }),
      ...arrow(x, "var(--blue)", "x"), ...arrow(w, "var(--red)", "w"));
    // A touch that began on a line would end when the line is redrawn.
    for (const part of plane.children) part.style.pointerEvents = "none";
    const reading = (name, working, result) => make("p", {}, make("b", {}, name), make("br", {}), `${working} = `, make("b", { class: "result" }, fixed(result, 3)));
    readout.replaceChildren(
      reading("Sum of products", `${x[0]} × ${fixed(w[0], 4)} + ${x[1]} × ${fixed(w[1], 4)}`, dot(x, w)),
      reading("Lengths times cosine", `${fixed(data.x_length, 4)} × ${fixed(length, 2)} × ${fixed(cosine, 4)}`, data.x_length * length * cosine),
      reading("Projection (green) times length", `${fixed(projection, 4)} × ${fixed(length, 2)}`, projection * length));
    angleControl.value = Math.round(angle * 180 / Math.PI) % 360;
    lengthControl.value = length;
  }

  function set(newAngle, newLength) {
    turn(false);
    [angle, length] = [(newAngle + 2 * Math.PI) % (2 * Math.PI), newLength];
    draw();
  }

  // It turns only when asked. With reduced motion it goes in steps, not in a sweep.
  function turn(on) {
    turning = on;
    play.textContent = on ? "Pause" : "Play";
    cancelAnimationFrame(frame);
    let last = performance.now();
    const advance = (now) => {
      if (now - last >= (stillness.matches ? 1000 : 0)) {
        angle = (angle + Math.min(now - last, 1000) / 2000) % (2 * Math.PI);
        last = now;
        draw();
      }
      frame = requestAnimationFrame(advance);
    };
    if (on) frame = requestAnimationFrame(advance);
  }

  function drag(event) {
    if (!event.buttons) return;
    if (event.type === "pointerdown") plane.setPointerCapture(event.pointerId);
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(plane.getScreenCTM().inverse());
    set(Math.atan2(-point.y, point.x), length);
  }
  plane.addEventListener("pointerdown", drag);
  plane.addEventListener("pointermove", drag);

  draw();
  return [
    controls(play, labelled("Direction", angleControl), labelled("Length", lengthControl), button("Reset", () => set(data.angle, data.length))),
    make("div", { class: "stage" }, plane, readout),
  ];
};
