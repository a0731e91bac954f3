// Texts and labels reach the page only as text nodes and attribute values, never as HTML.
"use strict";

const form = document.querySelector("form");
const statusLine = document.querySelector("#status");
const result = document.querySelector("#result");
const entityTypes = JSON.parse(form.dataset.entityTypes);
const GOLDEN_ANGLE = 137.5; // hues this many degrees apart stay distinct for as long as any can
const hues = new Map();
entityTypes.forEach(hueOf);
let latestRequest = 0;

function hueOf(label) {
  if (!hues.has(label)) hues.set(label, (210 + hues.size * GOLDEN_ANGLE) % 360);
  return hues.get(label);
}

function element(tag, properties, children = []) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children) node.append(child);
  return node;
}

function mark(text, label) {
  const node = element("mark", {}, [text]);
  node.dataset.label = label;
  node.style.setProperty("--hue", hueOf(label));
  return node;
}

function scoreBar(score) {
  const filled = element("span");
  filled.style.width = `${100 * score}%`;
  return element("span", { className: "bar" }, [filled]);
}

// Each row is its cells, and then its score.
function scoreTable(headings, rows) {
  const head = element("tr", {}, [...headings, "Score"].map((name) => element("th", { scope: "col" }, [name])));
  const body = rows.map((row) => {
    const cells = row.slice(0, -1).map((cell) => element("td", {}, [element("bdi", {}, [cell])]));
    const score = row.at(-1);
    return element("tr", {}, [...cells, element("td", {}, [scoreBar(score), score.toFixed(3)])]);
  });
  return element("table", {}, [element("thead", {}, [head]), element("tbody", {}, body)]);
}

function counted(number, one, several) {
  return `${number || "No"} ${number === 1 ? one : several}`;
}

function entitiesView(text, entities) {
  const characters = Array.from(text); // the offsets count code points, and a string's indices don't
  const parts = [];
  let done = 0;
  for (const entity of entities) {
    parts.push(characters.slice(done, entity.start).join(""), mark(entity.word, entity.entity_group));
    done = entity.end;
  }
  parts.push(characters.slice(done).join(""));
  const nodes = [element("div", { className: "marked", dir: "auto" }, parts)];
  const rows = entities.map((entity) => [entity.word, entity.entity_group, entity.score]);
  if (rows.length) nodes.push(scoreTable(["Entity", "Type"], rows));
  return { summary: counted(entities.length, "entity", "entities"), nodes };
}

function tagsView({ tokens, tags }) {
  const parts = tokens.flatMap((token, place) => (token.trim() ? [mark(token, tags[place]), " "] : [token]));
  const nodes = [element("div", { className: "marked", dir: "auto" }, parts)];
  return { summary: counted(tokens.length, "word", "words"), nodes };
}

function labelsView({ label, labels }) {
  const rows = labels.map((each) => [each.label, each.score]);
  const nodes = rows.length ? [scoreTable(["Label"], rows)] : [];
  if (label === undefined) return { summary: counted(rows.length, "label", "labels"), nodes };
  return { summary: label === null ? "No label reaches the minimum score" : `Label: ${label}`, nodes };
}

function view(text, answer) {
  if ("value" in answer) return { summary: `Value: ${answer.value}`, nodes: [] };
  if ("labels" in answer) return labelsView(answer);
  return entityTypes.length ? entitiesView(text, answer.entities) : tagsView(answer);
}

async function predict(texts) {
  if (texts.some((text) => !text.trim())) {
    throw new Error(texts.length > 1 ? "Enter both texts." : "Enter a text.");
  }
  const body = JSON.stringify({ inputs: texts.length > 1 ? [texts] : texts });
  const response = await fetch("page/predict", { method: "POST", headers: { "Content-Type": "application/json" }, body })
    .catch(() => Promise.reject(new Error("The server did not answer. Is it still running?")));
  const reply = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(reply.detail ?? `The server failed, with status ${response.status}.`);
  const { summary, nodes } = view(texts[0], reply[0]);
  const json = element("pre", {}, [JSON.stringify(reply[0], null, 2)]);
  return { summary, nodes: [...nodes, element("details", {}, [element("summary", {}, ["JSON"]), json])] };
}

function show({ summary, nodes, state = "" }) {
  statusLine.textContent = summary;
  statusLine.className = state;
  result.ariaBusy = String(state === "working");
  result.replaceChildren(...nodes);
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const request = ++latestRequest;
  const texts = Array.from(form.querySelectorAll("textarea"), (area) => area.value);
  show({ summary: "Working…", nodes: [], state: "working" });
  const shown = await predict(texts).catch((error) => ({ summary: error.message, nodes: [], state: "error" }));
  if (request !== latestRequest) return; // a slow answer must not replace a newer one
  show(shown);
});

form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    form.requestSubmit();
  }
});
