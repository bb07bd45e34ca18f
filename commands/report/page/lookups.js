// The list of look-ups, and what is chosen on the map.
import { MARKS, badge, button, clock, count, does, h, stateOf, who } from "./dom.js";

export const FIRST_LOOKUPS = 50;

function isWanted(x, view) {
  const text = `${x.name} ${x.type} ${x.result} ${who(x)} ${x.client}`.toLowerCase();
  return (!view.ns || x.namespace === view.ns)
    && (!view.from || view.from === `workload:${x.namespace}:${x.workload}`)
    && (!view.to || view.to === x.to)
    && (!view.only || (view.only === "outside" ? x.to?.startsWith("host:") : x[view.only]))
    && view.q.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

function drawLookup(x) {
  const took = `${(x.seconds * 1000).toFixed(x.seconds < 0.01 ? 1 : 0)} ms`;
  return h("details.lookup", { "data-key": x.id },
    h("summary", {},
      h("span.name", {}, x.name),
      h("span", {}, x.bent && badge("bent", "bent"), " ", badge(x.failed ? "failed" : "ok", x.result)),
      h("span.muted.small", {}, `${clock(x.time)} \u00b7 ${who(x)}`),
      h("span.muted.small", {}, took)),
    h("p.small", {}, `${x.client} sent ${count(x.queries.length, "query", "queries")}`, x.cause ? `; ${x.cause}.` : "."),
    drawSteps(x.queries));
}

export function drawSteps(steps) {
  return h("ol.steps.small", {}, steps.map(([name, type, result, plugin, answers]) =>
    h("li", {}, h("code", {}, name), ` ${type} `, h("b", {}, result),
      plugin && h("span.muted", {}, ` from ${plugin}`), answers.length > 0 && h("code", {}, ` ${answers.join(", ")}`))));
}

export function drawLookups(data, view) {
  const found = data.recent.filter((x) => isWanted(x, view));
  const left = data.lookups - data.recent.length;
  return [
    found.slice(0, view.most).map(drawLookup),
    h("p.muted.small", { "data-key": "end" },
      found.length > view.most && button(`Show more of ${found.length}`, "more"),
      !found.length && "No recent look-up matches. The counts also cover those that the journal has dropped.",
      left > 0 && ` This list leaves out ${count(left, "earlier look-up")}.`),
  ];
}

/** Its buttons reach each line of a node, which the keyboard cannot do on the map. */
export function drawSelection(data, view, drawControls) {
  if (!view.from && !view.to) return h("p.muted.small", {}, "Choose a node or a line on the map to see only its look-ups.");
  const nodes = new Map(data.nodes.map((x) => [x.id, x]));
  const name = (id) => nodes.get(id)?.name ?? id.split(":").slice(2).join(":");
  const lines = data.lines.filter((x) => [x.from, ""].includes(view.from) && [x.to, ""].includes(view.to));
  const drawOtherEnd = (x) => h("button.chip", { ...does("select", x.from, x.to), class: stateOf(x) },
    `${MARKS[stateOf(x)]} ${name(view.from ? x.to : x.from)}`);
  return h("div.selection", {},
    h("div.heading", {}, h("b", {}, [view.from, view.to].filter(Boolean).map(name).join(" \u2192 ")),
      button("Clear", "select", "", "")),
    !(view.from && view.to) && h("div.row.ends", {},
      h("span.muted.small", {}, view.from ? "looked up" : "looked up by"), lines.map(drawOtherEnd)),
    view.to && lines.length > 0 && drawControls(nodes.get(view.to), lines, nodes));
}
