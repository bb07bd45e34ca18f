// What a saved page and a live one share: the filters in the URL, the clicks, and the drawing.
import { badge, byId, count, h, show } from "./dom.js";
import { drawFailures } from "./failures.js";
import { FIRST_LOOKUPS, drawLookups, drawSelection } from "./lookups.js";
import { drawMap } from "./map.js";

const FILTERS = ["ns", "q", "only", "from", "to"];
export const view = { open: new Set(), most: FIRST_LOOKUPS };
/** The live page replaces these. */
export const page = {
  data: JSON.parse(byId("data").textContent),
  paused: null, // the data that the list shows meanwhile
  drawControls: () => null,
  advice: () => "Run the application or its tests first, and then write the report again.",
};

export const actions = {
  select(from, to, q = "") {
    filter({ from, to, q });
    if (!from && !to) return;
    byId("selection").scrollIntoView({ block: "nearest" });
    byId("selection").focus({ preventScroll: true });
  },
  fold(key) {
    if (!view.open.delete(key)) view.open.add(key);
    draw();
  },
  more() {
    view.most += 4 * FIRST_LOOKUPS;
    draw();
  },
  async copy(text) {
    try {
      await navigator.clipboard.writeText(text);
      this.classList.add("done");
    } catch {
      getSelection().selectAllChildren(this.previousSibling);
    }
  },
  theme() {
    const { style } = document.documentElement;
    const now = style.colorScheme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
    style.colorScheme = now === "dark" ? "light" : "dark";
  },
};

function filter(changes) {
  Object.assign(view, changes, { most: FIRST_LOOKUPS });
  const query = new URLSearchParams(FILTERS.filter((x) => view[x]).map((x) => [x, view[x]]));
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  draw();
}

function drawNotes({ gate, gaps, unchecked }) {
  const note = (title, lines) => lines.length < 2 ? lines.map((x) => h("p.note", {}, `${title}: ${x}`))
    : h("details.note", { "data-key": title }, h("summary", {}, title, ` (${lines.length})`),
      h("ul", {}, lines.map((x) => h("li", {}, x))));
  return [
    gate && h("div.card", {}, badge(gate.passed ? "ok" : "failed", gate.passed ? "passed" : "failed"), " ", gate.conclusion,
      h("ul", {}, gate.problems.map((x) => h("li", {}, `${x.title}: ${x.message}`)))),
    note("Look-ups may be missing", gaps.map((x) => x.message)),
    note("Not everything was checked", unchecked),
  ];
}

export function draw() {
  const { data } = page;
  if (!data) return;
  const isEmpty = !data.lines.length && !data.recent.length;
  const namespaces = new Set([...data.nodes.filter((x) => x.kind === "workload").map((x) => x.namespace), view.ns]);
  show("ns", h("option", { value: "" }, data.namespace ? `Only ${data.namespace}` : "All namespaces"),
    [...namespaces].filter(Boolean).sort().map((x) => h("option", { value: x, "data-key": x }, x)));
  for (const id of ["ns", "q", "only"]) if (byId(id).value !== view[id]) byId(id).value = view[id];
  byId("ns").hidden = Boolean(data.namespace) && !view.ns;
  byId("empty").hidden = !isEmpty;
  byId("failures").hidden = byId("panes").hidden = isEmpty;
  show("notes", drawNotes(data));
  show("empty", h("h2", {}, `No look-up has been seen${data.namespace ? ` from the namespace ${data.namespace}` : ""}`),
    page.advice(), data.namespace && h("p.muted", {}, "For other namespaces, add -A or -n NAME to the command."));
  show("failures", drawFailures(data, view));
  show("map", drawMap(data, view));
  show("selection", drawSelection(data, view, page.drawControls));
  show("lookups", drawLookups(page.paused ?? data, view));
  document.title = data.failures.length ? `${count(data.failures.length, "failure")} - corepy` : "corepy";
}

document.addEventListener("click", ({ target }) => {
  const element = target.closest("[data-do]");
  if (element) actions[element.dataset.do].apply(element, JSON.parse(element.dataset.with ?? "[]"));
});
document.addEventListener("input", ({ target }) => {
  if ("filter" in target.dataset) filter({ [target.id]: target.value });
});
// What takes the focus must not lie under the header.
new ResizeObserver(([{ target }]) => {
  document.documentElement.style.setProperty("--header", `${target.offsetHeight + 12}px`);
}).observe(document.querySelector("header"));

for (const name of FILTERS) view[name] = new URLSearchParams(location.search).get(name) ?? "";
if (page.data) {
  const { since, until, namespace } = page.data;
  const time = (x) => new Date(x * 1000).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" });
  show("source", `Report${namespace ? ` on ${namespace}` : ""}, from ${time(since)} to ${time(until)}`);
  draw();
}
