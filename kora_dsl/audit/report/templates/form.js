"use strict";
// The "try a case" form. It mirrors kora_dsl/vote.py; a value is a position on its feature's scale, NaN a gap.
const model = JSON.parse(document.getElementById("model").textContent);
const fields = model.features.map((_, place) => document.getElementById(`field-${place}`));

const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const INFINITY = /^[+-]?inf(inity)?$/i;

// Gives undefined for a value that the feature cannot hold.
function positionOf(feature, field) {
  const text = field.value.trim();
  if (field.tagName === "SELECT") return text === "" ? NaN : Number(text);
  if (model.gapMarkers.includes(text)) return NaN;
  if (!DECIMAL.test(text) && !INFINITY.test(text)) return undefined;
  const value = Number(text.replace(/inf(inity)?/i, "Infinity"));
  if (model.gapMarkers.some((marker) => DECIMAL.test(marker) && Number(marker) === value)) return NaN;
  if (feature.kind === "float32") return Math.fround(value);
  const [least, greatest] = feature.domain;
  const fits = feature.kind !== "integer" || (Number.isInteger(value) && least <= value && value <= greatest);
  return fits ? value : undefined;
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

// Gives the class's code, or null for no answer, and the reason.
function settle(values, scores, ranking, override) {
  if (override) return [override.label, `The overriding rule ${override.name} holds.`];
  const lead = scores[ranking[0]] - scores[ranking[1]];
  const gaps = model.features.filter((feature, place) => feature.required && Number.isNaN(values[place]));
  const leadText = `The top class leads by ${lead} ${lead === 1 ? "point" : "points"}`;
  if (gaps.length === 0 && lead > model.threshold) return [ranking[0], `${leadText}.`];
  const answer = model.otherwiseBest ? ranking[0] : model.fallback;
  const why = gaps.length
    ? `Required but missing: ${gaps.map((feature) => feature.name).join(", ")}.`
    : `${leadText}, and needs more than ${model.threshold}.`;
  return [answer, answer === null ? why : `${why} The model falls back on this answer.`];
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

function update() {
  const values = model.features.map((feature, place) => positionOf(feature, fields[place]));
  fields.forEach((field, place) => {
    const isInvalid = values[place] === undefined;
    field.setAttribute("aria-invalid", isInvalid);
    document.getElementById(`error-${place}`).textContent = isInvalid ? complaint(model.features[place]) : "";
  });
  if (fields.length && fields.every((field) => field.value.trim() === "")) {
    return show("empty", "No answer", "Nothing is filled in yet.", [], "");
  }
  const invalid = model.features.filter((_, place) => values[place] === undefined);
  if (invalid.length) return show("invalid", "Invalid value", invalid.map(complaint).join(" "), [], "");

  const overrides = model.always.filter((rule) => fires(rule, values));
  const firing = model.rules.filter((rule) => fires(rule, values));
  const scores = scoresOf(firing);
  const ranking = [...model.tieOrder].sort((first, second) => scores[second] - scores[first]);
  const [code, reason] = settle(values, scores, ranking, overrides[0]);
  const chances = model.scale === null ? null : probabilitiesOf(scores);
  const tally = ranking.map((one) => [model.classes[one], scores[one], ...(chances ? [percent(chances[one])] : [])]);
  const names = [...overrides, ...firing].map((rule) => rule.name);
  const fired = names.length ? `Rules that hold: ${names.join(", ")}` : "No rule holds.";
  show(code === null ? "abstain" : "class", code === null ? "No answer" : model.classes[code], reason, tally, fired);
}

const form = document.getElementById("case");
form.addEventListener("input", update);
form.addEventListener("change", update);
form.addEventListener("submit", (event) => event.preventDefault());
update();
