// The map. Workloads stand between Services and outside hosts, so that no line crosses a column.
import { MARKS, count, does, groupBy, h, stateOf } from "./dom.js";

const ROW = 34, TITLE = 26, GAP = 10; // in pixels
const LEFT = [1, 36, 68], WIDTH = [24, 23, 32]; // in per cent
const COLUMN = { service: 0, name: 0, workload: 1, host: 2 };
const NOUNS = ["name", "workload", "host"];
const UNFOLDED = 45; // A map with more nodes folds the quiet ones.
const KEPT = [3, 3, 10]; // The most nodes that a folded group shows, by column.

const weight = (x) => (x.failed ? 2 : x.bent ? 1 : 0);

function addUp(sum, line) {
  sum.lookups = (sum.lookups ?? 0) + line.lookups;
  sum.failed = (sum.failed ?? 0) + line.failed;
  sum.bent ||= line.bent;
}

function visiblePart(data, view) {
  const nodes = new Map(data.nodes.map((x) => [x.id, { ...x, column: COLUMN[x.kind] }]));
  const lines = data.lines.filter((x) => !view.ns || nodes.get(x.from).namespace === view.ns);
  for (const line of lines) for (const id of [line.from, line.to]) addUp(nodes.get(id), line);
  return [[...nodes.values()].filter((x) => "lookups" in x), lines];
}

/** The boxes of one column of one namespace. Each has the ids of the nodes that it stands for. */
function boxesOf(nodes, key, isCrowded, view) {
  const boxes = nodes.map((x) => ({ ...x, ids: [x.id] }));
  if (!isCrowded || boxes.length < 2) return boxes;
  const { column } = boxes[0], fold = { id: `fold:${key}`, key, column, ids: [] };
  if (view.open.has(key)) return [...boxes, { ...fold, name: "Fold" }];
  boxes.sort((a, b) => weight(b) - weight(a) || (column === 2 && b.lookups - a.lookups));
  const kept = boxes.filter((x, at) =>
    x.id === view.from || x.id === view.to || (at < KEPT[column] && (weight(x) || column === 2)));
  const rest = boxes.filter((x) => !kept.includes(x));
  if (rest.length < 2) return boxes;
  for (const box of rest) addUp(fold, box);
  const name = `${rest.length} ${kept.length ? "more " : ""}${NOUNS[column]}s`;
  return [...kept, { ...fold, name, ids: rest.map((x) => x.id) }];
}

function layOut(nodes, lines, view) {
  const isCrowded = nodes.length > UNFOLDED, boxes = [], bands = [];
  const inside = [...groupBy(nodes.filter((x) => x.column < 2), (x) => x.namespace)];
  const trouble = (members) => members.reduce((most, x) => Math.max(most, weight(x)), 0);
  inside.sort((a, b) => trouble(b[1]) - trouble(a[1]) || a[0].localeCompare(b[0], "en", { numeric: true }));
  let top = 0;
  for (const [namespace, members] of inside) {
    const columns = [0, 1].map((column) =>
      boxesOf(members.filter((x) => x.column === column), namespace + ":", isCrowded, view));
    const rows = Math.max(...columns.map((x) => x.length));
    for (const column of columns) {
      const first = top + TITLE + ((rows - column.length) * ROW) / 2;
      column.forEach((box, at) => boxes.push({ ...box, y: first + at * ROW }));
    }
    bands.push({ namespace, top, height: TITLE + rows * ROW + 2 });
    top += TITLE + rows * ROW + 2 + GAP;
  }
  const boxOf = new Map(boxes.flatMap((box) => box.ids.map((id) => [id, box])));
  // A host stands level with its first client, or as near as there is room.
  const hosts = boxesOf(nodes.filter((x) => x.column === 2), "hosts", isCrowded, view);
  const linesTo = groupBy(lines, (x) => x.to);
  for (const host of hosts) {
    const levels = host.key ? [] : linesTo.get(host.id).map((x) => boxOf.get(x.from).y);
    host.y = levels.length ? Math.min(...levels) : Infinity;
  }
  let free = TITLE;
  for (const host of hosts.sort((a, b) => a.y - b.y)) {
    host.y = host.key ? free : Math.max(host.y, free);
    free = host.y + ROW;
    for (const id of host.ids) boxOf.set(id, host);
  }
  return { boxes: [...boxes, ...hosts], bands, boxOf, isCrowded, height: Math.max(top - GAP, free) };
}

function tally(x) {
  return count(x.lookups, "look-up") + (x.failed ? `, ${x.failed} failed` : "") + (x.bent ? ", bent" : "");
}

function drawBox(box, view, near) {
  const state = stateOf(box), chosen = box.id === view.from || box.id === view.to;
  const ends = box.column === 1 ? [box.id, ""] : ["", box.id];
  const action = box.key ? does("fold", box.key) : does("select", ...(chosen ? ["", ""] : ends));
  const label = box.name + (box.namespace ? ` in ${box.namespace}` : "") + (box.lookups ? `: ${tally(box)}` : "");
  const name = box.kind === "workload" ? box.name.replace(/^\w+\//, "") : box.name;
  return h("button.node", {
    ...action, "data-key": box.id + box.column, title: label, "aria-label": label,
    class: `${state} ${box.key ? "fold" : box.kind} ${near && !near.has(box) ? "far" : ""}`,
    "aria-pressed": box.key ? null : chosen, "aria-expanded": box.key && view.open.has(box.key),
    place: { top: `${box.y}px`, left: `${LEFT[box.column]}%`, width: `${WIDTH[box.column]}%` },
  }, state !== "ok" && h("b", {}, MARKS[state]), h("span", {}, name),
  h("small", {}, box.key ? (box.ids.length ? "+" : "\u2212") : box.lookups.toLocaleString("en")));
}

function drawLine(line, isFaint) {
  const { from, to } = line, [y1, y2] = [from.y + 14, to.y + 14];
  const [x1, x2] = to.column ? [LEFT[1] + WIDTH[1], LEFT[2]] : [LEFT[1], LEFT[0] + WIDTH[0]];
  const d = `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;
  const folded = [from, to].find((x) => x.key);
  return h("g.line", {
    ...(folded ? does("fold", folded.key) : does("select", from.id, to.id)), "data-key": line.key,
    class: `${stateOf(line)} ${line.chosen ? "chosen" : isFaint ? "far" : ""}`,
  }, h("title", {}, `${from.name} looked up ${to.name}: ${tally(line)}`), h("path.wide", { d }), h("path", { d }));
}

export function drawMap(data, view) {
  const [nodes, lines] = visiblePart(data, view);
  if (!nodes.length) return h("p.muted", {}, "Nothing was looked up from here.");
  const { boxes, bands, boxOf, isCrowded, height } = layOut(nodes, lines, view);
  const hasChoice = Boolean(view.from || view.to), joined = new Map();
  for (const line of lines) {
    const [from, to] = [boxOf.get(line.from), boxOf.get(line.to)], key = `${from.id} ${to.id}`;
    if (!joined.has(key)) joined.set(key, { key, from, to });
    addUp(joined.get(key), line);
    joined.get(key).chosen ||= hasChoice && [line.from, ""].includes(view.from) && [line.to, ""].includes(view.to);
  }
  const all = [...joined.values()].sort((a, b) => weight(a) - weight(b));
  const near = hasChoice && new Set(all.filter((x) => x.chosen).flatMap((x) => [x.from, x.to]));
  const isLong = (x) => isCrowded && !weight(x) && Math.abs(x.from.y - x.to.y) > 4 * ROW;
  return [
    h("div.columns.muted.small", {}, ["Services and names", "Workloads", "Outside hosts"].map((x) => h("span", {}, x))),
    h("div.canvas", { place: { height: `${height}px` } },
      bands.map((x) => h("div.band", { "data-key": x.namespace, place: { top: `${x.top}px`, height: `${x.height}px` } },
        x.namespace || "no namespace")),
      h("svg", { "data-key": "lines", viewBox: `0 0 100 ${height}`, preserveAspectRatio: "none", "aria-hidden": true },
        all.map((x) => drawLine(x, hasChoice || isLong(x)))),
      boxes.map((x) => drawBox(x, view, near))),
  ];
}
