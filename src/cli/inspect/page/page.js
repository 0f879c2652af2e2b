// Lays out the data that mod.rs describes. Names come from the model, so they enter the page only as text.
// The address holds what is shown: #function=0&command=3&line=57.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const isDispatch = (command) => command.kind === "dispatch";
const largest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);
let shown = null;
let shownDispatch = null;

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

function go(command, line) {
  const parts = Object.entries({ function: byId("function").value, command, line });
  location.hash = new URLSearchParams(parts.filter(([, value]) => value !== undefined));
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

// Of several, those whose binding starts at this address.
function tensorsWrittenBy(command, address) {
  const written = (command.bindings ?? []).filter(({ access }) => access.includes("writes"));
  const there = written.length > 1 ? written.filter(({ region }) => region.includes(`[${address}..`)) : written;
  return there.flatMap(({ tensors }) => tensors ?? []);
}

function memoryChart(func) {
  const changes = new Array(func.run.length + 1).fill(0);
  const blocks = func.blocks.map(({ start, end, first, last }) => {
    changes[first] += end - start;
    changes[last + 1] -= end - start;
    const [y, height] = [1 - end / func.scratch_bytes, (end - start) / func.scratch_bytes];
    const names = tensorsWrittenBy(func.run[first], start).map((name) => `${name}: `).join("");
    const tip = svg("title", {}, `${names}${size(end - start)}, from command ${first} to ${last}`);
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

function binding({ slot, access, operands, tensors, region }) {
  const names = operands?.length > 0 && [" ", html("b", {}, operands.join(", "))];
  const model = tensors?.length > 0 && [" = ", html("span", { class: "tensor" }, tensors.join(", "))];
  return html("li", {}, `binding ${slot} ${access}`, names, model, ` in ${region}`);
}

function pushed({ name, dtype, value }) {
  return `${name} = ${dtype === "f32" && value !== null ? Number(value.toPrecision(7)) : value}`;
}

function showDispatch(func, dispatch, number) {
  const kernel = data.kernels[dispatch.kernel];
  const uses = commandsOf(func).filter((command) => command.kernel === dispatch.kernel).length;
  const facts = [
    `${dispatch.groups.join(" × ")} workgroups of ${(kernel.threads ?? []).join(" × ")} threads`,
    `binds ${size(dispatch.bytes)}`,
    dispatch.us > 0 && `${time(dispatch.us)}, ${((100 * dispatch.us) / func.us).toFixed(1)}% of the run`,
    dispatch.us > 0 && dispatch.flops > 0 && `${(dispatch.flops / dispatch.us / 1e6).toFixed(3)} TFLOP/s`,
    uses > 1 && `${uses} dispatches share this kernel`,
  ];
  const pushes = dispatch.pushed.length > 0 ? [`pushes ${dispatch.pushed.map(pushed).join(", ")}`] : [];
  const numbers = [...(dispatch.sizes ?? []), ...pushes].map((text) => html("li", {}, text));
  replace(
    "detail",
    html("h2", {}, `Kernel ${dispatch.kernel}: ${kernel.name}`),
    html("p", {}, facts.filter(Boolean).join(" · ")),
    html("ul", {}, dispatch.bindings.map(binding), numbers),
    codeOf(kernel, (line) => go(number, line)),
  );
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
  const isNew = shownDispatch !== commands[number];
  shownDispatch = commands[number];
  if (number < 0) return replace("detail", html("p", {}, "This function dispatches no kernel."));
  byId(`command${number}`).classList.add("chosen");
  if (isNew) {
    byId(`command${number}`).scrollIntoView({ block: "nearest" });
    showDispatch(func, shownDispatch, number);
  }
  markLine(data.kernels[shownDispatch.kernel], parseInt(address.get("line")));
}

document.title = `${data.title} · kernsmith`;
replace("title", data.title);
replace("function", data.functions.map((func, value) => html("option", { value }, `${func.name} for ${func.target}`)));
byId("function").onchange = () => go();
byId("filter").oninput = filter;
window.onhashchange = show;
show();
