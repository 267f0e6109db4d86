// The address holds the view: #open_claim&another&search=gpt2&verdict=supported
const form = one("#claim-filters");
const fields = all("input, select", form);
const claims = all(".claim");

// "GPT-2" finds "gpt2".
const plain = (text) => text.toLowerCase().replace(/[\p{P}\p{S}]/gu, "");
const results = claims.flatMap((claim) =>
  all(".result", claim).map((card, i) => ({
    card,
    mark: all(".mark", claim)[i],
    words: plain(`${claim.dataset.words} ${card.dataset.words} ${card.dataset.verdict} ${card.dataset.evidence}`),
    paper: plain(claim.closest(".paper").dataset.words),
  })),
);

function matching(search) {
  const words = plain(search).split(/\s+/);
  const found = (text) => results.filter((result) => words.every((word) => text(result).includes(word)));
  // A paper's title matches all of its claims, so it counts only when nothing closer does.
  const close = found((result) => result.words);
  return new Set(close.length ? close : found((result) => `${result.words} ${result.paper}`));
}

function filter() {
  const { search, verdict, evidence } = Object.fromEntries(new FormData(form));
  const found = matching(search);
  for (const result of results) {
    const has = (name, value) => !value || result.card.dataset[name].split(" ").includes(value);
    result.card.hidden = !(found.has(result) && has("verdict", verdict) && has("evidence", evidence));
    result.mark.hidden = result.card.hidden;
  }
  for (const claim of claims) claim.hidden = !one(".result:not([hidden])", claim);
  for (const paper of all(".paper")) paper.hidden = !one(".claim:not([hidden])", paper);
  for (const figures of all(".figures")) figures.hidden = document.getElementById(figures.dataset.paper).hidden;

  const chosen = fields.filter((field) => field.value.trim()).map((field) => `${field.name} “${field.value}”`);
  const count = claims.filter((claim) => !claim.hidden).length;
  const outcome = count ? `showing ${count} of ${claims.length} claims` : "no claim matches";
  one("#filter-state").hidden = !chosen.length;
  one("#filter-state output").value = `Filtered by ${chosen.join(" and ")}: ${outcome}.`;
}

function writeAddress() {
  const open = claims.filter((claim) => claim.open).map((claim) => encodeURIComponent(claim.id));
  const chosen = fields.filter((field) => field.value).map((field) => `${field.name}=${encodeURIComponent(field.value)}`);
  history.replaceState(null, "", `#${[...open, ...chosen].join("&")}`);
}

function readAddress() {
  const parts = [...new URLSearchParams(location.hash.slice(1))];
  const targets = parts.filter(([, value]) => !value).map(([id]) => document.getElementById(id)).filter(Boolean);
  for (const field of fields) field.value = parts.find(([name, value]) => value && name === field.name)?.[1] ?? "";
  for (const select of all("select", form)) select.selectedIndex = Math.max(0, select.selectedIndex);
  for (const details of all(".claim, #all-controls")) details.open = targets.includes(details);
  filter();
  targets[0]?.scrollIntoView();
  targets[0]?.querySelector(":scope > summary")?.focus({ preventScroll: true });
}

function onChoice() {
  filter();
  writeAddress();
}

form.addEventListener("input", onChoice);
form.addEventListener("reset", () => setTimeout(onChoice)); // the fields are cleared after this event
form.addEventListener("submit", (event) => event.preventDefault());
for (const claim of claims) claim.addEventListener("toggle", writeAddress);
addEventListener("hashchange", readAddress);
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select")) {
    event.preventDefault();
    fields[0].focus();
  }
});
readAddress();

// What the keyboard moves to must stay clear of the sticky headings.
const heads = new ResizeObserver(() => {
  const tallest = Math.max(...all(".head").map((head) => head.offsetHeight));
  document.documentElement.style.scrollPaddingTop = `${tallest + 8}px`;
});
for (const head of all(".head")) heads.observe(head);
