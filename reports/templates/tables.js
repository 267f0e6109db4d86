// The page's data, and what shows, saves or copies it.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const one = (selector, root = document) => root.querySelector(selector);
const data = JSON.parse(one("#page-data").textContent);

function onClick(selector, action) {
  for (const button of all(selector)) button.addEventListener("click", () => action(button));
}

function save(name, type, text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type }));
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}

// `titles` chooses the columns and names them; by default they are the rows' own keys.
function cells(rows, titles) {
  const used = new Set(rows.flatMap(Object.keys));
  const keys = titles ? Object.keys(titles).filter((key) => used.has(key)) : [...used];
  return [keys.map((key) => titles?.[key] ?? key), ...rows.map((row) => keys.map((key) => row[key]))];
}

function saveCsv(name, lines) {
  // A spreadsheet would run text that starts like a formula.
  const quote = (text) => `"${text.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
  const cell = (value) => (typeof value === "string" ? quote(value) : (value ?? ""));
  save(`${name}.csv`, "text/csv", "\ufeff" + lines.map((line) => line.map(cell).join(",")).join("\r\n"));
}

const shown = (value) => (typeof value === "number" && !Number.isInteger(value) ? +value.toPrecision(4) : (value ?? ""));

function table([heads, ...lines]) {
  const made = Object.assign(document.createElement("table"), { className: "records" });
  const top = made.createTHead().insertRow();
  for (const head of heads) top.append(Object.assign(document.createElement("th"), { textContent: head }));
  const body = made.createTBody();
  for (const line of lines) {
    const row = body.appendChild(document.createElement("tr"));
    line.forEach((value, i) => (Object.assign(row.insertCell(), { textContent: shown(value) }).dataset.head = heads[i]));
  }
  return made;
}

async function copy(button, text) {
  button.dataset.label ??= button.textContent;
  try {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
  } catch {
    button.textContent = "The browser refused to copy";
  }
  setTimeout(() => (button.textContent = button.dataset.label), 1500);
}

function showAnswers() {
  const choices = all("#sample-answers select").filter((select) => select.value);
  const rows = data.answers.filter((row) => choices.every((select) => String(row[select.name]) === select.value));
  const answers = table(cells(rows.map(({ source, ...row }) => row)));
  one("#sample-answers > div").replaceChildren(rows.length ? answers : "No answer was kept for this choice.");
}

onClick("[data-table]", (button) => saveCsv(button.dataset.table, cells(data[button.dataset.table])));
onClick("[data-copy]", (button) => copy(button, JSON.parse(button.dataset.copy)));
onClick("[data-link]", (button) => copy(button, button.previousElementSibling.href));
if (data.answers.length) {
  one("#sample-answers").addEventListener("change", showAnswers);
  showAnswers();
}
