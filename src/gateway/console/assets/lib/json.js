// An alert is evidence, so it is shown from its text. Parsing it would respell numbers and drop repeated keys.

const TOKEN = /"(?:[^"\\]|\\.)*"|\{\}|\[\]|[{}[\],:]|[^"{}[\],:\s]+/g;

/** The same JSON, with only white space added. @param {string} text */
export function indent(text) {
  let depth = 0;
  const line = (/** @type {number} */ step) => `\n${"  ".repeat(Math.max(0, (depth += step)))}`;
  return (text.match(TOKEN) ?? []).map((token) => {
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    return token === "," ? token + line(0) : token === ":" ? ": " : token;
  }).join("");
}

/** Each plain value by its dotted path, as it was spelt. @param {string} text */
export function fieldsOf(text) {
  /** @type {Map<string, string>} */
  const fields = new Map();
  /** @type {(string | number)[]} */
  const path = [];
  const tokens = text.match(TOKEN) ?? [];
  tokens.forEach((token, place) => {
    const last = path.at(-1);
    const plain = token.replace(/^"|"$/g, "");
    if (token === "{" || token === "[") path.push(token === "[" ? 0 : "");
    else if (token === "}" || token === "]") path.pop();
    else if (token === "," && typeof last === "number") path.splice(-1, 1, last + 1);
    else if (tokens[place + 1] === ":") path.splice(-1, 1, plain);
    else if (token !== "," && token !== ":") fields.set(path.join("."), plain);
  });
  return fields;
}
