// A kernel's GLSL beside its assembly. Choosing a line of either marks what corresponds to it in both.
"use strict";

const words = (list) => new RegExp(`\\b(?:${list.split(" ").join("|")})\\b`);

// Each language's classes of token. Of those that start at one place, the first wins.
const TOKENS = {
  glsl: {
    comment: /\/\/.*|\/\*[^]*?\*\//,
    keyword: /^[ \t]*#[ \t]*\w+/,
    text: /"[^"\n]*"/,
    control: words(
      "break buffer case const continue default do else false for if in inout layout out precise readonly return " +
        "shared struct switch true uniform while writeonly",
    ),
    type: words("void bool u?int float double [bdiu]?vec[234] d?mat[234] (?:u?int|float)\\d+_t [fiu]\\d+vec[234] coopmat"),
    call: /\b[A-Za-z_]\w*(?=\()/,
    number: /\b(?:0x[\da-fA-F]+|\d+\.?\d*(?:[eE][-+]?\d+)?)[a-zA-Z]*/,
  },
  assembly: {
    comment: /;.*/,
    text: /"(?:[^"\\\n]|\\.)*"/,
    type: /%\w+(?= = )/,
    id: /%\w+/,
    keyword: /\bOp[A-Z]\w*/,
    number: /-?\b\d[\w.+-]*/,
  },
};

// For each line, its pieces: texts, and elements for tokens.
function highlighted(language, text) {
  const classes = Object.keys(TOKENS[language]);
  const token = new RegExp(Object.values(TOKENS[language]).map(({ source }) => `(${source})`).join("|"), "gm");
  const lines = [[]];
  const add = (piece, kind) =>
    piece.split("\n").forEach((part, number) => {
      if (number > 0) lines.push([]);
      if (part) lines.at(-1).push(kind ? html("span", { class: kind }, part) : part);
    });
  let done = 0;
  for (const match of text.matchAll(token)) {
    add(text.slice(done, match.index));
    add(match[0], classes[match.findIndex((group, number) => number > 0 && group !== undefined) - 1]);
    done = match.index + match[0].length;
  }
  add(text.slice(done).replace(/\n$/, ""));
  return lines;
}

// `glslLine` gives the line of GLSL, counted from 1, that a line of this listing stands for.
function listing(language, heading, text, glslLine, choose) {
  const line = (pieces, at) => html("span", { class: "line", "data-glsl": glslLine(at) ?? "" }, pieces, "\n");
  const code = html("pre", { id: language }, highlighted(language, text).map(line));
  code.onclick = (event) => {
    const chosen = event.target.closest(".line")?.dataset.glsl;
    if (chosen && getSelection().isCollapsed) choose(chosen);
  };
  return html("div", {}, html("h3", { id: `${language}-heading` }, heading), code);
}

function codeOf(kernel, choose) {
  const spirv = kernel.glsl ? "SPIR-V" : "SPIR-V. A module holds no GLSL: inspect the model to see it.";
  const glsl = kernel.glsl && listing("glsl", "", kernel.glsl, (at) => at + 1, choose);
  const assembly = listing("assembly", spirv, kernel.assembly, (at) => kernel.lines?.[at], choose);
  return html("div", { class: "code" }, glsl, assembly);
}

function scrollToLine(code, line, share) {
  if (line) code.scrollTop = line.offsetTop - share * code.clientHeight;
}

// With no line, each listing shows what follows its declarations.
function markLine(kernel, number) {
  for (const [language, start] of [["glsl", /^void main\(/], ["assembly", / = OpFunction /]]) {
    const code = byId(language);
    if (!code) continue;
    const lines = [...code.children];
    for (const line of lines) line.classList.toggle("marked", line.dataset.glsl === `${number}`);
    const first = code.querySelector(".marked");
    const [top, bottom] = [code.scrollTop, code.scrollTop + code.clientHeight];
    const isInView = (line) => line.offsetTop >= top && line.offsetTop + line.offsetHeight <= bottom;
    if (first && ![...code.querySelectorAll(".marked")].some(isInView)) scrollToLine(code, first, 1 / 3);
    if (!number) scrollToLine(code, lines.find((line) => start.test(line.textContent)), 0);
  }
  if (!kernel.glsl) return;
  const [origin, count] = [kernel.origins[number - 1], byId("assembly").querySelectorAll(".marked").length];
  const chosen = `line ${number}${origin ? `, from ${origin}` : ""}`;
  replace("glsl-heading", `GLSL: ${number ? chosen : "click a line to mark its assembly"}`);
  replace("assembly-heading", number ? `SPIR-V: ${count} instruction${count === 1 ? "" : "s"} of that line` : "SPIR-V");
}
