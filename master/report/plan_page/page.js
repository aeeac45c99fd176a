// Draws what `shoal plan --json` says. The plan's text reaches the page only as text nodes.
"use strict";

const ROW_HEIGHT = 24;
const GUTTER = 120;
const LANE_WIDTH = 11;
const LANES = 9; // an edge that finds none free is drawn only while one of its ends is chosen
const MOST_LISTED = 12;

const plan = JSON.parse(document.getElementById("plan").textContent);
const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function shape(tag, attributes) {
  const made = document.createElementNS(byId("edges").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function scaled(value, base, units) {
  let unit = 0;
  for (; value >= base && unit < units.length - 1; unit++) value /= base;
  return `${value >= 100 ? Math.round(value) : Number(value.toPrecision(3))} ${units[unit]}`;
}

const bytesText = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
const timeText = (seconds) => scaled(seconds * 1e6, 1000, ["µs", "ms", "s"]);
const typeText = (tensor) => `${tensor.dtype}[${tensor.shape}]`;
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const total = (items, of) => items.reduce((sum, item) => sum + of(item), 0);
const largest = (items, of) => items.reduce((most, item) => Math.max(most, of(item)), 0);

// Inputs, steps and outputs alike, each input just before its first reader.
function listNodes() {
  const portNode = (role) => (port) => ({ role, what: port.kind, results: [port], seconds: 0 });
  const inputs = plan.inputs.map(portNode("input"));
  const outputs = plan.outputs.map(portNode("output"));
  const steps = plan.steps.map((step) => ({ ...step, results: [] }));
  for (const tensor of [...plan.tensors, ...plan.collectives]) steps[tensor.step].results.push(tensor);

  const ordered = new Set();
  const described = [...plan.steps, ...plan.output_sources];
  for (const node of [...inputs, ...steps, ...outputs]) Object.assign(node, { from: [], to: [] });
  [...steps, ...outputs].forEach((node, i) => {
    const { reads_inputs, reads_steps } = described[i];
    node.from = [...reads_inputs.map((at) => inputs[at]), ...reads_steps.map((at) => steps[at])];
    for (const source of node.from) {
      source.to.push(node);
      ordered.add(source);
    }
    ordered.add(node);
  });
  for (const node of ordered) {
    // A SavedModel's names begin with the calls that lead to them, which tell a reader nothing.
    node.name = (node.results[0]?.name ?? "").replace(/(Stateful)?PartitionedCall(_\d+)?\//g, "");
    const layouts = node.results.map((tensor) => tensor.layout);
    node.text = [node.what, node.name, node.ops, ...layouts].join(" ").toLowerCase();
  }
  return [...ordered];
}

const nodes = listNodes();
const isWork = (node) => node.role === "compute" || node.role === "collective";
const work = nodes.filter(isWork);
const slowest = largest(work, (node) => node.seconds);
const fullest = largest(work, (node) => node.live_bytes);
let shown = [];
let chosen = null;

function drawTotals() {
  const mesh = plan.mesh.length > 1 ? `, as a ${plan.mesh.join(" × ")} mesh` : "";
  const how = plan.alone ? ": too small to share, so worker 0 runs it alone" : mesh;
  document.title = byId("title").textContent =
    `Plan for ${counted(plan.workers, "worker")} of ${counted(plan.threads, "thread")}${how}`;
  const collectives = work.filter((node) => node.role === "collective");
  const held = total(plan.inputs, (port) => port.bytes_per_worker);
  const limit = plan.memory_limit ? `; the limit is ${bytesText(plan.memory_limit)}` : "";
  const cards = [
    ["Time of a step", timeText(plan.predicted_step_seconds),
     `${timeText(total(collectives, (node) => node.seconds))} of it communicating`],
    ["Peak memory per worker", bytesText(plan.peak_bytes_per_worker),
     `${bytesText(held)} of it inputs${limit}`],
    ["Sent per worker", bytesText(plan.sent_bytes_per_worker),
     `in ${counted(collectives.length, "collective")}`],
  ];
  for (const [term, ...lines] of cards) {
    const values = lines.map((line) => element("dd", "", line));
    byId("totals").append(element("div", "", element("dt", "", term), ...values));
  }
}

function drawTimeline() {
  const whole = total(work, (node) => node.seconds) || 1;
  const outlines = { memory: "", compute: "", collective: "" };
  let start = 0;
  for (const node of work) {
    const width = (1000 * node.seconds) / whole;
    outlines.memory += `M${start} 46v${(-46 * node.live_bytes) / (fullest || 1)}h${width}V46z`;
    outlines[node.role] += `M${start} 48h${width}v16H${start}z`;
    node.end = start += width;
  }
  const timeline = byId("timeline");
  for (const [tone, d] of Object.entries(outlines)) timeline.append(shape("path", { class: tone, d }));
  timeline.onclick = (event) => {
    const at = (1000 * event.offsetX) / timeline.clientWidth;
    reveal(work.find((node) => node.end >= at));
  };
}

// One chip for each axis of the mesh, without the numbers of granules and halos.
function layoutChips(layout) {
  const brief = layout.replace(/ halo\([^)]*\)/g, " halo").replace(/\/\d+/g, "");
  const axes = brief.match(/^mesh\(\d+,([^,]*),([^,]*)\)$/)?.slice(1) ?? [brief];
  const chips = axes.map((axis) => element("span", `chip ${axis.match(/^[a-z]*/)[0]}`, axis));
  return Object.assign(element("span", "", ...chips), { title: layout });
}

function bar(tone, text, part) {
  const made = element("span", `bar ${tone}`, text);
  made.style.setProperty("--part", `${100 * part || 0}%`);
  return made;
}

function rowOf(node) {
  const [result, ...others] = node.results;
  const what = element("span", "", node.what);
  what.style.paddingLeft = `${10 * (node.depth ?? 0)}px`;
  const name = element("span", "", node.name, " ", element("span", "faint", node.ops ?? ""));
  name.title = name.textContent;
  const row = element("div", `row ${node.role}`, what, name);
  if (result) {
    const more = others.length > 0 ? ` +${others.length}` : "";
    row.append(element("span", "", typeText(result) + more), layoutChips(result.layout));
  }
  if (result && isWork(node)) {
    row.append(bar(node.role, timeText(node.seconds), node.seconds / slowest),
               bar("memory", bytesText(node.live_bytes), node.live_bytes / fullest));
  }
  row.onclick = () => choose(node);
  return row;
}

const laneX = (lane) => GUTTER - 12 - LANE_WIDTH * lane;
const rowY = (node) => ROW_HEIGHT * (node.position + 0.5);
const isShown = (node) => shown[node.position] === node;

function edgePath(from, to, lane) {
  const [x, bend] = [laneX(lane), Math.min(ROW_HEIGHT / 2, (rowY(to) - rowY(from)) / 2)];
  return `M${laneX(0)} ${rowY(from)}Q${x} ${rowY(from)} ${x} ${rowY(from) + bend}` +
         `V${rowY(to) - bend}Q${x} ${rowY(to)} ${laneX(0)} ${rowY(to)}`;
}

// A value keeps one lane down to its last reader. Short spans choose first, and so lie inside.
function assignLanes() {
  const lastReader = (node) => largest(node.to.filter(isShown), (reader) => reader.position);
  const spans = shown.map((node) => ({ node, first: node.position, last: lastReader(node) }));
  const taken = Array.from({ length: LANES }, () => new Uint8Array(shown.length));
  spans.sort((a, b) => a.last - a.first - (b.last - b.first));
  for (const { node, first, last } of spans) {
    const isFree = (lane, i) => i > 0 && !lane.subarray(first, last).includes(1);
    node.lane = last <= first + 1 ? 0 : taken.findIndex(isFree);
    taken[node.lane]?.fill(1, first, last);
  }
}

function drawEdges() {
  const drawn = document.createDocumentFragment();
  for (const node of shown) {
    for (const reader of node.to.filter(isShown)) {
      const adjacent = reader.position === node.position + 1;
      const isChosen = node === chosen || reader === chosen;
      const d = edgePath(node, reader, adjacent ? 0 : node.lane < 0 ? LANES : node.lane);
      if (adjacent || isChosen || node.lane >= 0)
        drawn.append(shape("path", { class: isChosen ? "chosen" : node.role, d }));
    }
  }
  for (const node of shown.filter((candidate) => candidate.results.length > 0))
    drawn.append(shape("circle", { class: node.role, cx: laneX(0), cy: rowY(node), r: 4.5 }));
  byId("edges").setAttribute("height", ROW_HEIGHT * shown.length);
  byId("edges").replaceChildren(drawn);
}

function drawGraph() {
  const wanted = byId("filter").value.toLowerCase();
  const isWeight = (node) => ["constant", "variable"].includes(node.what);
  shown = nodes.filter((node) =>
    node.text.includes(wanted) &&
    (byId("weights").checked || !isWeight(node)) &&
    (!byId("only-collectives").checked || node.role === "collective"));
  const rows = document.createDocumentFragment();
  shown.forEach((node, position) => {
    node.position = position;
    rows.append((node.row ??= rowOf(node)));
  });
  byId("rows").replaceChildren(rows);
  byId("count").textContent = `${shown.length} of ${counted(nodes.length, "row")}`;
  assignLanes();
  drawEdges();
}

function linkTo(node, note) {
  const link = element("button", "", node.name || node.what);
  link.onclick = () => reveal(node);
  return element("p", "", link, element("span", "faint", note));
}

function section(heading, items, describe) {
  const rest = items.length > MOST_LISTED ? [`and ${items.length - MOST_LISTED} more`] : [];
  const listed = items.slice(0, MOST_LISTED).map(describe);
  return items.length > 0 ? [element("h3", "", heading), ...listed, ...rest] : [];
}

function describeResult(tensor) {
  const held = tensor.blocked ? "a block at a time" : `${bytesText(tensor.bytes_per_worker)} a worker`;
  const layout = `${tensor.from ? `${tensor.from} → ` : ""}${tensor.layout}`;
  return element("p", "", `${tensor.name ?? ""} ${typeText(tensor)}, ${held}, ${layout}`);
}

function drawDetails() {
  const neighbour = (node) => {
    const [result] = node.results;
    return linkTo(node, result ? `${node.what}, ${typeText(result)}, ${result.layout}` : "");
  };
  const byTime = [...work].sort((a, b) => b.seconds - a.seconds);
  const sent = chosen?.sent_bytes > 0 ? `, sends ${bytesText(chosen.sent_bytes)}` : "";
  byId("details").replaceChildren(...(chosen ? [
    element("h2", "", chosen.name || chosen.what),
    element("p", "", `${chosen.what}, ${timeText(chosen.seconds)}${sent}`),
    element("p", "faint", chosen.ops ?? ""),
    ...section("Gives", chosen.results, describeResult),
    ...section("Reads", chosen.from, neighbour),
    ...section("Is read by", chosen.to, neighbour),
  ] : [
    element("p", "faint", "Click a row for what it reads and gives."),
    ...section("The slowest steps", byTime.slice(0, MOST_LISTED),
               (node) => linkTo(node, `${node.what}, ${timeText(node.seconds)}`)),
  ]));
}

function choose(node) {
  chosen = node === chosen ? null : node;
  const near = new Set(chosen ? [...chosen.from, ...chosen.to] : []);
  for (const other of nodes) {
    other.row?.classList.toggle("chosen", other === chosen);
    other.row?.classList.toggle("near", near.has(other));
  }
  drawEdges();
  drawDetails();
}

function reveal(node) {
  if (!node) return;
  if (!isShown(node)) {
    byId("filter").value = "";
    byId("only-collectives").checked = false;
    byId("weights").checked ||= !isWork(node);
    drawGraph();
  }
  if (node !== chosen) choose(node);
  node.row.scrollIntoView({ block: "center" });
}

for (const id of ["filter", "weights", "only-collectives"]) byId(id).oninput = drawGraph;
drawTotals();
drawTimeline();
drawGraph();
drawDetails();
