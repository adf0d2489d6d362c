"use strict";
// The "try a case" form. It mirrors vote.py and table/derive.py.
// A value is a position on its feature's scale, NaN a gap.
const model = JSON.parse(document.getElementById("model").textContent);
const fields = [...document.getElementById("case").elements];

const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const INFINITY = /^[+-]?inf(inity)?$/i;

// Gives undefined for a value that the feature cannot hold.
function positionOf(feature, field) {
  const text = field.value.trim();
  const isChoice = field.tagName === "SELECT";
  if (model.gapWords.includes(text) || (!isChoice && feature.gapTexts.includes(text))) return NaN;
  if (!DECIMAL.test(text) && !INFINITY.test(text)) return undefined;
  const round = feature.kind === "float32" ? Math.fround : Number;
  const value = round(Number(text.replace(/inf(inity)?/i, "Infinity")));
  const [least, greatest] = feature.domain;
  if (isAmong(feature.gapPositions, value) || (isChoice && value > greatest)) return NaN;
  const fits = feature.kind !== "integer" || (Number.isInteger(value) && least <= value && value <= greatest);
  return fits || isAmong(feature.special, value) ? value : undefined;
}

function isAmong(codes, value) {
  return codes.some((code) => Number(code) === value);
}

const OPERATIONS = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / b,
  neg: (a) => -a,
  abs: Math.abs,
  min: Math.min,
  max: Math.max,
};
const LEAST_NORMAL = { float32: 1.1754943508222875e-38, number: 2.2250738585072014e-308 };
const GREATEST_INTEGER = 2147483647;

// A double has over twice the digits of a float32, so rounding its result again gives the float32 operation's.
function compute(node, values) {
  const round = node.kind === "float32" ? Math.fround : Number;
  let value = node.constant;
  if ("place" in node) value = isAmong(model.features[node.place].special, values[node.place]) ? NaN : values[node.place];
  if ("operator" in node) value = OPERATIONS[node.operator](...node.operands.map((one) => round(compute(one, values))));
  value = round(value);
  if (node.kind === "integer") return Math.abs(value) > GREATEST_INTEGER ? NaN : value + 0;
  return !Number.isFinite(value) ? NaN : Math.abs(value) <= LEAST_NORMAL[node.kind] ? 0 : value;
}

function fires(rule, values) {
  return rule.box.every((test) => {
    const [place, holdsOnGap, ranges] = model.tests[test];
    const value = values[place];
    return Number.isNaN(value) ? holdsOnGap : ranges.some(([low, high]) => low <= value && value <= high);
  });
}

function scoresOf(firing) {
  const earned = model.classes.map(() => null);
  const combine = model.strongest ? Math.max : (sum, points) => sum + points;
  for (const [code, points] of firing.flatMap((rule) => rule.points)) {
    earned[code] = earned[code] === null ? points : combine(earned[code], points);
  }
  return earned.map((points, code) => model.base[code] + (points ?? 0));
}

// Gives the class's code or null for no answer, the reason, and whether the points' probabilities stand.
function settle(values, scores, ranking, override) {
  if (override) return [override.label, `The overriding rule ${override.name} holds.`, false];
  const lead = scores[ranking[0]] - scores[ranking[1]];
  const gaps = model.features.filter((feature, place) => feature.required && Number.isNaN(values[place]));
  const leadText = `The top class leads by ${lead} ${lead === 1 ? "point" : "points"}`;
  if (gaps.length === 0 && model.cutoff) {
    const [event, cutoff] = model.cutoff;
    const scaled = model.scaling ? ` (scaled: ${Math.round(model.scaling[0] - model.scaling[1] * scores[event])})` : "";
    return [ranking[0], `The score is ${scores[event]}${scaled}, and ${model.classes[event]} takes ${cutoff} or more.`, true];
  }
  if (gaps.length === 0 && lead > model.threshold) return [ranking[0], `${leadText}.`, true];
  const answer = model.otherwiseBest ? ranking[0] : model.fallback;
  const why = gaps.length
    ? `Required but missing: ${gaps.map((feature) => feature.name).join(", ")}.`
    : `${leadText}, and needs more than ${model.threshold}.`;
  const hasProbabilities = model.otherwiseBest || (answer === null && gaps.length === 0);
  return [answer, answer === null ? why : `${why} The model falls back on this answer.`, hasProbabilities];
}

function probabilitiesOf(scores) {
  const logits = scores.map((score, code) => (score - model.shift[code]) * model.scale);
  const greatest = Math.max(...logits);
  const odds = logits.map((logit) => Math.exp(logit - greatest));
  const total = odds.reduce((sum, one) => sum + one);
  return odds.map((one) => one / total);
}

function percent(share) {
  return share > 0.9995 ? ">99.9%" : share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

function complaint(feature) {
  const [least, greatest] = feature.domain;
  const wanted = feature.kind === "integer" ? `a whole number from ${least} to ${greatest}` : "a number, such as 36.6";
  return `${feature.name} must be ${wanted}.`;
}

function show(state, answer, reason, tally, fired) {
  document.getElementById("answer").dataset.state = state;
  document.getElementById("answer").textContent = answer;
  document.getElementById("reason").textContent = reason;
  document.getElementById("fired").textContent = fired;
  const body = document.querySelector("#scores tbody");
  body.replaceChildren();
  for (const texts of tally) {
    const row = body.insertRow();
    for (const text of texts) row.insertCell().textContent = text;
  }
}

function showComputed(values) {
  for (let place = fields.length; place < values.length; place++) {
    const [value, { name, kind }] = [values[place], model.features[place]];
    const item = document.getElementById("computed").appendChild(document.createElement("data"));
    item.value = value;
    item.textContent = Number.isNaN(value) ? `${name} is missing` : `${name} = ${kind === "float32" ? Number(value.toPrecision(8)) : value}`;
  }
}

function update() {
  const values = fields.map((field, place) => positionOf(model.features[place], field));
  document.getElementById("computed").replaceChildren();
  fields.forEach((field, place) => {
    const isInvalid = values[place] === undefined;
    field.setAttribute("aria-invalid", isInvalid);
    document.getElementById(`error-${place}`).textContent = isInvalid ? complaint(model.features[place]) : "";
  });
  if (fields.length && fields.every((field) => field.value.trim() === "")) {
    return show("empty", "No answer", "Nothing is filled in yet.", [], "");
  }
  const invalid = model.features.filter((_, place) => place < fields.length && values[place] === undefined);
  if (invalid.length) return show("invalid", "Invalid value", invalid.map(complaint).join(" "), [], "");

  for (const formula of model.formulas) values.push(compute(formula, values));
  showComputed(values);
  const overrides = model.always.filter((rule) => fires(rule, values));
  const firing = model.rules.filter((rule) => fires(rule, values));
  const scores = scoresOf(firing);
  const ranking = [...model.tieOrder].sort((first, second) => scores[second] - scores[first]);
  const [code, reason, hasProbabilities] = settle(values, scores, ranking, overrides[0]);
  const chances = model.scale === null ? null : probabilitiesOf(scores).map((one) => (hasProbabilities ? percent(one) : "-"));
  const points = scores.map((score, one) => (model.cutoff && one !== model.cutoff[0] ? "" : score));
  const tally = ranking.map((one) => [model.classes[one], points[one], ...(chances ? [chances[one]] : [])]);
  const names = [...overrides, ...firing].map((rule) => rule.name);
  const fired = names.length ? `Rules that hold: ${names.join(", ")}` : "No rule holds.";
  show(code === null ? "abstain" : "class", code === null ? "No answer" : model.classes[code], reason, tally, fired);
}

const form = document.getElementById("case");
form.addEventListener("input", update);
form.addEventListener("change", update);
form.addEventListener("submit", (event) => event.preventDefault());
update();
