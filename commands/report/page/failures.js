// The failed look-ups, each with its causes and their fixes.
import { badge, button, clock, copyable, count, does, h, who } from "./dom.js";

const FIRST_FAILURES = 5;

export function drawCause(cause) {
  const place = cause.file && `${cause.file}${cause.line ? `:${cause.line}` : ""}`;
  return h("div.cause", {},
    h("p", {}, cause.now && "Now: ", cause.message, " ",
      h("span.muted.small", {}, [cause.code, place].filter(Boolean).join(" \u00b7 "))),
    cause.fix && copyable("Fix", cause.fix));
}

function drawFailure(x) {
  const key = JSON.stringify([x.namespace, x.workload, x.name, x.type]);
  const select = does("select", `workload:${x.namespace}:${x.workload}`, "", x.name);
  return h("article.failure", { "data-key": key },
    h("div", {},
      h("div.row", {}, h("button.link.name", select, x.name), badge("failed", x.result),
        x.type !== "A" && h("span.muted", {}, x.type), x.faulted && badge("bent", "bent")),
      h("p", {}, who(x)),
      h("p.muted.small", {}, `${count(x.lookups, "look-up")}, the last at ${clock(x.last)}`)),
    h("div", {}, x.causes.map(drawCause)));
}

export function drawFailures(data, view) {
  const all = data.failures.filter((x) => !view.ns || x.namespace === view.ns);
  // By whole minutes, so that the rows of names that keep failing do not move.
  const age = (x) => Math.floor((data.until - x.last) / 60);
  all.sort((a, b) => age(a) - age(b));
  const open = view.open.has("failures");
  const none = data.gaps.length ? "No failure was seen, but look-ups may be missing" : "No look-up failed";
  return [
    h("div.heading", {}, h("h2", {}, all.length ? count(all.length, "failure") : none),
      all.length > FIRST_FAILURES && button(open ? "Show fewer" : `Show all ${all.length}`, "fold", "failures")),
    (open ? all : all.slice(0, FIRST_FAILURES)).map(drawFailure),
  ];
}
