"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const [search, verdict, evidence] = all("#search, #verdict, #evidence");

// Charts are drawn when first shown, since a closed claim has no width.
const views = new Map();
function draw(chart) {
  if (!views.has(chart)) {
    const spec = structuredClone(data.specs[chart.dataset.spec]);
    views.set(chart, vegaEmbed(chart, spec, { actions: false, renderer: "svg" }));
  }
  return views.get(chart);
}

function save(name, type, text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type }));
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}

function csv(rows) {
  const columns = [...new Set(rows.flatMap(Object.keys))];
  // A spreadsheet would run text that starts like a formula.
  const quote = (text) => `"${text.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
  const cell = (value) => (typeof value === "string" ? quote(value) : (value ?? ""));
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column]))];
  return "\ufeff" + lines.map((line) => line.map(cell).join(",")).join("\r\n");
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const claim of all(".claim")) {
    const heading = `${claim.id} ${claim.querySelector(".statement").textContent}`;
    for (const result of all(".result", claim)) {
      const text = `${heading} ${result.querySelector("h4").textContent}`.toLowerCase();
      const marks = ["", result.dataset.verdict, result.dataset.fragile > 0 && "fragile"];
      result.hidden = !(
        words.every((word) => text.includes(word)) &&
        marks.includes(verdict.value) &&
        ["", result.dataset.evidence].includes(evidence.value)
      );
    }
    claim.hidden = all(".result", claim).every((result) => result.hidden);
  }
  for (const paper of all(".paper")) paper.hidden = !paper.querySelector(".claim:not([hidden])");
  const shown = all(".claim:not([hidden])").length;
  document.getElementById("count").value = `${shown} of ${all(".claim").length} claims`;
}

function followLink() {
  const target = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  if (!target?.matches("details")) return;
  if (target.hidden) {
    search.form.reset();
    filter();
  }
  target.open = true;
  target.scrollIntoView();
  target.querySelector("summary").focus({ preventScroll: true });
}

function showAnswers() {
  const choices = all("#answers select").filter((select) => select.value);
  const chosen = data.answers.filter((row) => choices.every((s) => row[s.dataset.field] === s.value));
  const body = document.querySelector("#answers tbody");
  body.replaceChildren();
  for (const row of chosen) {
    const line = body.insertRow();
    for (const head of all("#answers th")) line.insertCell().textContent = row[head.textContent];
  }
}

for (const claim of all(".claim")) {
  claim.addEventListener("toggle", () => claim.open && all(".chart", claim).forEach(draw));
}
for (const button of all("[data-save]")) {
  button.addEventListener("click", async () => {
    const chart = button.closest("figure").querySelector(".chart");
    const name = button.closest(".claim")?.id ?? "figure";
    if (button.dataset.save === "csv") {
      save(`${name}.csv`, "text/csv", csv(data.specs[chart.dataset.spec].datasets.rows));
    } else {
      save(`${name}.svg`, "image/svg+xml", await (await draw(chart)).view.toSVG());
    }
  });
}
document.getElementById("save-all").addEventListener("click", () => {
  save("results.csv", "text/csv", csv(data.results));
});
search.form.addEventListener("input", filter);
search.form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", followLink);
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});
if (data.answers.length) {
  document.getElementById("answers").addEventListener("change", showAnswers);
  showAnswers();
}
filter();
followLink();

// All figures, so that they are there to print, but one at a time, so that the page stays usable.
(async () => {
  for (const chart of all(".figures .chart")) {
    await draw(chart);
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.ready = "yes";
})();
