// Shows a chart's values at the period that the pointer or the arrow keys pick.

const picked = new Map(); // By chart's id, an index of its periods.

const readings = (element) => element.dataset.readings.split("|");
// The guides at the first and the last period.
const guides = (chart) => [...chart.querySelectorAll(".axis.x .guides path")];

function show(chart) {
  const last = readings(chart).length - 1;
  const index = picked.get(chart.id) ?? last;
  for (const value of chart.querySelectorAll("b")) value.textContent = readings(value)[index];
  chart.querySelector(".when").textContent = picked.has(chart.id) ? readings(chart)[index] : "";
  chart.querySelector(".cursor")?.remove();
  if (!picked.has(chart.id)) return;
  const [first, final] = guides(chart);
  const cursor = first.cloneNode();
  const across = ((final.getBBox().x - first.getBBox().x) * index) / last;
  cursor.setAttribute("class", "cursor");
  cursor.setAttribute("transform", `translate(${across})`);
  chart.querySelector(".plot").append(cursor);
}

function pick(chart, index) {
  picked.set(chart.id, Math.max(0, Math.min(readings(chart).length - 1, index)));
  show(chart);
}

function onChart(type, listener) {
  const forward = (event) => event.target.matches?.(".chart") && listener(event.target, event);
  document.addEventListener(type, forward, { capture: true });
}

onChart("pointermove", (chart, event) => {
  const [left, right] = guides(chart).map((guide) => guide.getBoundingClientRect().x);
  pick(chart, Math.round(((event.clientX - left) / (right - left)) * (readings(chart).length - 1)));
});

onChart("keydown", (chart, event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!move || event.altKey || event.metaKey) return;
  chart.querySelector("figcaption p").ariaLive = "polite";
  pick(chart, (picked.get(chart.id) ?? readings(chart).length - 1) + move);
});

for (const type of ["pointerleave", "blur"]) {
  onChart(type, (chart) => picked.delete(chart.id) && show(chart));
}

document.addEventListener("updated", () => {
  for (const chart of document.querySelectorAll(".chart")) if (picked.has(chart.id)) show(chart);
});
