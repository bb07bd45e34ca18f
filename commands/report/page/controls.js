// What only the live page has: polling, the rules in force, bending a name, and explaining one.
import { badge, button, byId, clock, copyable, count, h, show } from "./dom.js";
import { drawCause } from "./failures.js";
import { drawSteps } from "./lookups.js";
import { actions, draw, page, view } from "./page.js";

const POLL_MS = 1500, PATIENCE_MS = 10000;
const EFFECTS = { rcode: "Break", delay: "Slow", answer: "Redirect" };
const bending = byId("bend").querySelector("form"), asking = byId("explain").querySelector("form");
let state = { rules: [], lost: [] }, trouble = "", refusal = "", effect = "", previews = 0, questions = 0;

// A cookie would go to every port of this host. Storage belongs to this port alone.
function takeKey() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key) return;
  localStorage.setItem("key", key);
  history.replaceState(null, "", location.pathname + location.search);
}

async function call(path, body = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("key")}` };
  const reply = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("corepy ui does not answer. If it has ended, start it again and open the address that it prints.");
  });
  const value = await reply.json();
  if (!reply.ok) throw new Error(value.error);
  return value;
}

async function refresh() {
  const slow = setTimeout(() => drawLive((trouble = "The servers are slow to answer. Still waiting.")), PATIENCE_MS);
  try {
    state = await call("/state");
    [page.data, trouble] = [state.data, ""];
  } catch (error) {
    trouble = error.message;
  }
  clearTimeout(slow);
  drawLive();
  draw();
}

async function poll() {
  try {
    if (!document.hidden || !page.data) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

function drawLive() {
  const lost = trouble ? [trouble] : state.lost, isStale = Boolean(trouble) || !state.reached;
  show("source", state.source);
  show("status", isStale ? badge("failed", "Not live")
    : badge(lost.length ? "failed" : "ok", `${lost.length ? "Partly live" : "Live"}, ${count(state.reached, "server")}`));
  show("alerts", lost.map((x) => h("p", {}, x)),
    isStale && page.data && h("p", {}, `This is how it was at ${clock(page.data.until)}. The page keeps trying.`),
    refusal && h("p", {}, refusal, " ", button("Dismiss", "dismiss")));
  show("rules", state.rules.map(drawRule));
  show("pause", button(page.paused ? "Resume" : "Pause", "pause"));
  const namespaces = new Set(page.data?.nodes.map((x) => x.namespace).filter(Boolean));
  show("namespaces", [...namespaces].map((value) => h("option", { value })));
  asking.elements.namespace.placeholder = usualNamespace() || "default";
}

const usualNamespace = () => view.ns || page.data?.namespace || "";

function drawRecipe({ command, yaml }) {
  return [copyable("Command", command, "pre"), copyable("YAML", yaml, "pre")];
}

function drawRule(rule) {
  const seconds = Math.ceil(rule.seconds_left);
  const left = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")} left`;
  const facts = [rule.hits !== null && count(rule.hits, "hit"), rule.seconds_left === null ? "until it is ended" : left];
  return h("div.rule", { "data-key": rule.key },
    h("details", {},
      h("summary", {}, badge("bent", "In force"), " ", h("code", {}, rule.text), " ",
        h("span.muted", {}, facts.filter(Boolean).join(" \u00b7 "))),
      drawRecipe(rule), rule.undo && copyable("To end it", rule.undo, "pre")),
    rule.undo ? button("End", "end", rule.key) : h("span.muted.small", {}, "Remove it from its file to end it"));
}

page.advice = () => [
  h("p", {}, "Use your application, and its look-ups appear here. Or make one now:"),
  copyable("Try", state.example, "pre"),
];

page.drawControls = (node, lines, nodes) => {
  const homes = new Set(lines.map((x) => nodes.get(x.from).namespace));
  const name = node.kind === "service" ? `svc/${node.name}.${node.namespace}` : node.kind === "host" ? node.name : lines[0].name;
  const home = usualNamespace() || (homes.size === 1 ? [...homes][0] : "");
  return h("div.row", {}, Object.entries(EFFECTS).map(([word, verb]) => button(verb, "bend", word, name, home)),
    button("Explain", "explain", lines[0].name, nodes.get(lines[0].from).namespace));
};

function fault() {
  const words = ["name", "namespace", "duration", effect];
  return Object.fromEntries(words.map((x) => [x, bending.elements[x].value.trim()]).filter(([, value]) => value));
}

const drawError = (error) => h("p.error", {}, error.message);

async function preview() {
  const turn = ++previews;
  const shown = effect in fault() ? await call("/preview", fault()).then(drawRecipe, drawError)
    : h("p.muted", {}, "Fill in the fields to see the command and the YAML that do the same.");
  if (turn === previews) show("preview", shown);
}

function drawExplanation(x) {
  const good = x.resolves && !x.causes.length;
  return h("div.answer", {},
    h("p", {}, badge(good ? "ok" : "failed", good ? "resolves" : x.causes[0]?.code ?? "does not resolve"), " ",
      h("code", {}, x.asked), ` from the namespace ${x.namespace}`),
    x.causes.map(drawCause),
    drawSteps(x.steps.map((step) => [step.name, x.type, step.result, step.plugin, step.answers.map((x) => x.split(" ").slice(4).join(" "))])),
    [...(x.checked ?? []), ...x.notes].map((note) => h("p.small", {}, note)),
    x.unchecked.map((note) => h("p.muted.small", {}, `Not checked: ${note}`)));
}

Object.assign(actions, {
  pause() {
    page.paused = page.paused ? null : page.data;
    drawLive();
    draw();
  },
  bend(word, name, namespace) {
    effect = word;
    const { elements } = bending;
    [elements.name.value, elements.namespace.value] = [name, namespace];
    elements.namespace.readOnly = Boolean(page.data.namespace);
    for (const label of bending.querySelectorAll("[data-for]")) {
      label.hidden = label.dataset.for !== word;
      label.control.required = !label.hidden;
    }
    show("bend-title", `${EFFECTS[word]} a name`);
    show("preview");
    byId("bend").showModal();
    elements[word].focus();
    preview();
  },
  cancel: () => byId("bend").close(),
  dismiss: () => drawLive((refusal = "")),
  async end(key) {
    refusal = await call("/end", { key }).then(() => "", (error) => `The rule was not ended: ${error.message}`);
    await refresh();
  },
  explain(question, namespace) {
    [asking.elements.question.value, asking.elements.namespace.value] = [question, namespace];
    asking.elements.question.focus();
    asking.requestSubmit();
  },
});

bending.addEventListener("input", preview);
bending.addEventListener("submit", async (event) => {
  event.preventDefault();
  const apply = bending.querySelector(".primary");
  apply.disabled = true;
  try {
    await call("/fault", fault());
    byId("bend").close();
    refresh();
  } catch (error) {
    previews++;
    show("preview", drawError(error));
  }
  apply.disabled = false;
});

asking.addEventListener("submit", async (event) => {
  event.preventDefault();
  const turn = ++questions, { question, namespace } = asking.elements;
  show("explanation", h("p.muted", {}, "Asking\u2026"));
  const shown = await call("/explain", { question: question.value.trim(), namespace: namespace.value.trim() || usualNamespace() })
    .then((x) => [(x.hosts ?? [x]).map(drawExplanation), copyable("Command", x.command, "pre")], drawError);
  if (turn === questions) show("explanation", shown);
});

byId("panes").before(byId("explain"));
addEventListener("hashchange", takeKey);
takeKey();
show("status", h("span.muted", {}, "Connecting\u2026"));
poll();
