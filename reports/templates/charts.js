// Draws each chart at the width that it has, whenever it has one.
const SAVED_WIDTH = 640;
const canDraw = typeof vegaEmbed === "function";
const tip = one("#chart-tip");
const drawn = new Map();
let queue = Promise.resolve();

const chartIn = (element) => data.charts[element.dataset.chart];

function embed(element, spec, width) {
  const sized = { ...structuredClone(spec), width, params: [{ name: "room", value: width }] };
  return vegaEmbed(element, sized, { actions: false, renderer: "svg", tooltip: false });
}

function showTip(chart, event, item) {
  const keys = Object.keys(chart.titles).filter((key) => item?.datum?.[key] != null);
  tip.hidden = !keys.length || ["line", "area"].includes(item.mark.marktype);
  tip.textContent = keys.map((key) => `${chart.titles[key]}: ${shown(item.datum[key])}`).join("\n");
  const left = Math.min(event.clientX + 12, document.documentElement.clientWidth - tip.offsetWidth - 4);
  const top = event.clientY - tip.offsetHeight - 12;
  Object.assign(tip.style, { left: `${scrollX + left}px`, top: `${scrollY + (top < 0 ? event.clientY + 16 : top)}px` });
}

async function draw(element) {
  const [chart, width, before] = [chartIn(element), element.clientWidth, drawn.get(element)];
  if (!width || width === before?.width) return;
  before?.finalize();
  const { view, finalize } = await embed(element, chart.spec, width);
  // Vega refers to a gradient by the page's whole address, which breaks on a bare "#" or a bracket.
  for (const bar of all('[fill^="url("]', element)) bar.setAttribute("fill", bar.getAttribute("fill").replace(/\(.*#/, "(#"));
  drawn.set(element, { width, finalize });
  // A tap gives a click, and no movement.
  for (const type of ["pointermove", "click"]) view.addEventListener(type, (event, item) => showTip(chart, event, item));
}

// One at a time, so that the page stays usable. A claim that was just opened goes first.
const waiting = new Set();
async function drawNext() {
  const element = [...waiting].find((chart) => chart.closest(".claim")) ?? [...waiting][0];
  waiting.delete(element);
  await draw(element).catch(reportError);
  await new Promise((resume) => setTimeout(resume));
  document.body.toggleAttribute("data-ready", !waiting.size);
}

const widths = new ResizeObserver((entries) => {
  for (const { target } of entries.filter(({ target }) => !waiting.has(target))) {
    waiting.add(target);
    queue = queue.then(drawNext);
    document.body.toggleAttribute("data-ready", false);
  }
});

async function saveSvg(chart) {
  const alone = { padding: 12, background: "white", title: { ...chart.heading, offset: 12 } };
  const { view, finalize } = await embed(document.createElement("div"), { ...chart.spec, ...alone }, SAVED_WIDTH);
  save(`${chart.file}.svg`, "image/svg+xml", await view.toSVG());
  finalize();
}

onClick("[data-save]", (button) => {
  const chart = chartIn(one(".chart", button.closest(".panel")));
  if (button.dataset.save === "svg") return saveSvg(chart);
  const rows = chart.spec.datasets.rows.map((row) => ({ ...row, ...chart.labels }));
  saveCsv(chart.file, cells(rows, { ...chart.titles, evidence: "evidence", warning: "warning" }));
});
for (const element of all(".chart")) {
  element.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && (tip.hidden = true));
  if (canDraw) widths.observe(element);
  else element.append(table(cells(chartIn(element).spec.datasets.rows, chartIn(element).titles)));
}
for (const button of all("[data-save=svg]")) button.hidden = !canDraw;
addEventListener("pointerdown", () => (tip.hidden = true));
document.body.toggleAttribute("data-ready", true); // while no chart waits to be drawn
