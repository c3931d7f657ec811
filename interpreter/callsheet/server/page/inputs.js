// A plan's inputs as form fields, from their JSON Schemas.

import { checkbox } from "./dialogs.js";
import { el, field, options } from "./dom.js";

/** Gives the fields, and a function that reads their values. */
export function inputFields(schemas, values = {}) {
  const made = Object.entries(schemas).map(([name, schema]) => {
    return [name, ...fieldFor(name, schema, values[name] ?? schema.default)];
  });
  const read = () => Object.fromEntries(made.map(([name, , value]) => [name, value()]));
  return [made.map(([, shown]) => shown), read];
}

function fieldFor(name, schema, value) {
  const labelled = (control, hint = schema.description) => field(name, control, hint);
  if (schema.enum) {
    const choice = el("select", options(schema.enum.map((each, index) => [index, String(each)])));
    choice.value = Math.max(schema.enum.indexOf(value), 0);
    return [labelled(choice), () => schema.enum[choice.value]];
  }
  if (schema.type === "boolean") {
    const [box, shown] = checkbox(name, Boolean(value));
    return [shown, () => box.checked];
  }
  if (schema.type === "integer" || schema.type === "number") {
    const step = schema.type === "integer" ? 1 : "any";
    const range = { min: schema.minimum, max: schema.maximum, step };
    const number = el("input", { type: "number", required: true, value, ...range });
    return [labelled(number), () => number.valueAsNumber];
  }
  const isText = schema.type === "string";
  const text = el("textarea", { rows: 2 });
  text.value = (isText ? value : JSON.stringify(value)) ?? "";
  if (isText) return [labelled(text), () => text.value];
  const hint = `${schema.description ?? ""} Write it as JSON, such as ["one", "two"].`;
  return [labelled(text, hint), () => parsed(name, text.value)];
}

function parsed(name, text) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`“${name}” is not JSON: ${error.message}`);
  }
}
