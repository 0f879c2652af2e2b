// Lays out the data that mod.rs describes. Names come from the model, so they enter the page only as text.
// The address holds what is shown: #function=0&command=3.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const isDispatch = (command) => command.kind === "dispatch";
const largest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);
let shown = null;

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const replace = (id, ...children) => byId(id).replaceChildren(filled(document.createDocumentFragment(), {}, children));

function size(bytes) {
  const unit = [["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10]].find(([, scale]) => bytes >= scale);
  return unit ? `${(bytes / unit[1]).toFixed(1)} ${unit[0]}` : `${bytes} bytes`;
}

const time = (us) => (us < 1000 ? `${us.toFixed(1)} µs` : `${(us / 1000).toFixed(2)} ms`);

// Commands are numbered through the run and then through the setup, so that a run's numbers are places in the charts.
const commandsOf = (func) => [...func.run, ...func.setup];

function go(command) {
  location.hash = `function=${byId("function").value}` + (command === undefined ? "" : `&command=${command}`);
}

function showSummary(func) {
  const count = (kind) => func.run.filter((command) => command.kind === kind).length;
  const kernels = new Set(commandsOf(func).filter(isDispatch).map((dispatch) => dispatch.kernel));
  const figures = [
    ["dispatches", count("dispatch")],
    ["barriers", count("barrier")],
    ["kernels", kernels.size],
    ["weights", size(data.weight_bytes)],
    ["scratch", size(func.scratch_bytes)],
    func.state_bytes > 0 && ["state", size(func.state_bytes)],
    func.us !== null && ["in dispatches", time(func.us)],
  ];
  const figure = ([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, `${value}`));
  replace("figures", figures.filter(Boolean).map(figure));
  const ports = (list) => list.map((port) => `${port.name}: ${port.ty}`).join(", ");
  const guards = (func.guards ?? []).map((guard) => html("div", {}, html("small", {}, `valid if ${guard}`)));
  const validity = guards.length > 0 && html("details", {}, html("summary", {}, `${guards.length} guards`), guards);
  replace("signature", html("p", {}, `(${ports(func.inputs)}) → (${ports(func.outputs)})`), validity);
}

// Each command of a run is one unit wide, and `marks` are drawn in a height of one.
function chart(id, caption, func, marks) {
  const width = Math.max(func.run.length, 1);
  const attributes = { id, viewBox: `0 0 ${width} 1`, preserveAspectRatio: "none", role: "img", "aria-label": caption };
  const drawing = svg("svg", attributes, marks, svg("rect", { class: "cursor", width: 1, height: 1, x: -1 }));
  drawing.onclick = (event) => {
    const box = drawing.getBoundingClientRect();
    const at = Math.floor(((event.clientX - box.left) / box.width) * width);
    const next = func.run.findIndex((command, number) => number >= at && isDispatch(command));
    if (next >= 0) go(next);
  };
  return html("figure", {}, html("figcaption", {}, caption), drawing);
}

function memoryChart(func) {
  const changes = new Array(func.run.length + 1).fill(0);
  const blocks = func.blocks.map(({ start, end, first, last }) => {
    changes[first] += end - start;
    changes[last + 1] -= end - start;
    const [y, height] = [1 - end / func.scratch_bytes, (end - start) / func.scratch_bytes];
    const tip = svg("title", {}, `${size(end - start)}, from command ${first} to ${last}`);
    return svg("rect", { class: "block", x: first, width: last + 1 - first, y, height }, tip);
  });
  let inUse = 0;
  const live = func.run.map((_, number) => (inUse += changes[number]));
  const steps = live.map((bytes) => `V${1 - bytes / (func.scratch_bytes || 1)}h1`).join("");
  const caption = `Scratch memory over a run: blocks by address, and a line for the bytes in use, at most `;
  const line = svg("path", { class: "live", d: `M0 1${steps}` });
  return chart("memory", caption + size(largest(live)), func, [...blocks, line]);
}

function timeChart(func) {
  const longest = largest(func.run.map((command) => command.us ?? 0));
  const bar = ({ us }, x) =>
    us > 0 && svg("rect", { class: "bar", x, width: 1, y: 1 - us / longest, height: us / longest });
  return chart("times", `Time of each dispatch alone, at most ${time(longest)}`, func, func.run.map(bar));
}

function nodes(dispatch) {
  const node = ({ name, op }) => html("span", { class: "node" }, op && html("b", {}, `${op} `), name);
  return dispatch.nodes.map(node);
}

function row(command, number) {
  const what = isDispatch(command)
    ? [html("div", {}, nodes(command)), html("small", {}, data.kernels[command.kernel].name)]
    : [html("b", {}, `${command.kind} `), command.text];
  const cells = [`${number}`, what, command.us === undefined ? "" : time(command.us)].map((it) => html("td", {}, it));
  const line = html("tr", { id: `command${number}`, class: command.kind }, cells);
  if (isDispatch(command)) {
    line.tabIndex = 0;
    line.onclick = () => go(number);
    line.onkeydown = (event) => void (event.key === "Enter" && go(number));
  }
  return line;
}

function showCommands(func) {
  const rows = commandsOf(func).map(row);
  const heading = (text) => html("tr", {}, html("th", { colspan: 3 }, text));
  const setup = func.setup.length > 0 ? [heading("Once, at load"), ...rows.slice(func.run.length)] : [];
  replace("rows", heading("Each run"), rows.slice(0, func.run.length), setup);
  filter();
}

function filter() {
  const wanted = byId("filter").value.toLowerCase();
  for (const line of byId("rows").querySelectorAll("tr[id]")) {
    line.hidden = !line.textContent.toLowerCase().includes(wanted);
  }
}

// What comes before is declarations.
function scrollToLine(listing, pattern) {
  if (!listing) return;
  const line = listing.textContent.split("\n").findIndex((text) => pattern.test(text));
  listing.scrollTop = line * parseFloat(getComputedStyle(listing).lineHeight);
}

function showDispatch(func, dispatch) {
  const kernel = data.kernels[dispatch.kernel];
  const uses = commandsOf(func).filter((command) => command.kernel === dispatch.kernel).length;
  const facts = [
    `${dispatch.groups.join(" × ")} workgroups of ${(kernel.threads ?? []).join(" × ")} threads`,
    `binds ${size(dispatch.bytes)}`,
    dispatch.us > 0 && `${time(dispatch.us)}, ${((100 * dispatch.us) / func.us).toFixed(1)}% of the run`,
    dispatch.us > 0 && dispatch.flops > 0 && `${(dispatch.flops / dispatch.us / 1e6).toFixed(3)} TFLOP/s`,
    uses > 1 && `${uses} dispatches share this kernel`,
  ];
  const listing = (id, heading, text) => html("div", {}, html("h3", {}, heading), html("pre", { id }, text));
  const spirv = kernel.glsl ? "SPIR-V" : "SPIR-V. A module holds no GLSL: inspect the model to see it.";
  replace(
    "detail",
    html("h2", {}, `Kernel ${dispatch.kernel}: ${kernel.name}`),
    html("p", {}, facts.filter(Boolean).join(" · ")),
    html("ul", {}, [...dispatch.bindings, ...(dispatch.sizes ?? [])].map((binding) => html("li", {}, binding))),
    html("div", { class: "code" }, kernel.glsl && listing("glsl", "GLSL", kernel.glsl),
      listing("assembly", spirv, kernel.assembly)),
  );
  scrollToLine(byId("glsl"), /^void main\(/);
  scrollToLine(byId("assembly"), / = OpFunction /);
}

function show() {
  const address = new URLSearchParams(location.hash.slice(1));
  const timed = data.functions.find((func) => func.us !== null);
  const func = data.functions[parseInt(address.get("function"))] ?? timed ?? data.functions[0];
  if (!func) return;
  if (func !== shown) {
    shown = func;
    byId("function").value = data.functions.indexOf(func);
    showSummary(func);
    replace("charts", memoryChart(func), func.us !== null && timeChart(func));
    showCommands(func);
  }
  const [commands, asked] = [commandsOf(func), parseInt(address.get("command"))];
  const number = commands[asked] && isDispatch(commands[asked]) ? asked : commands.findIndex(isDispatch);
  document.querySelector(".chosen")?.classList.remove("chosen");
  for (const cursor of document.querySelectorAll(".cursor")) cursor.setAttribute("x", number);
  if (number < 0) return replace("detail", html("p", {}, "This function dispatches no kernel."));
  byId(`command${number}`).classList.add("chosen");
  byId(`command${number}`).scrollIntoView({ block: "nearest" });
  showDispatch(func, commands[number]);
}

document.title = `${data.title} · kernsmith`;
replace("title", data.title);
replace("function", data.functions.map((func, value) => html("option", { value }, `${func.name} for ${func.target}`)));
byId("function").onchange = () => go();
byId("filter").oninput = filter;
window.onhashchange = show;
show();
