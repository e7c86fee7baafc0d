export const byId = (id) => document.getElementById(id);

// Children are appended as nodes or as text, never parsed, so that users' names and labels stay text.
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

export const element = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
export const shape = (tag, attributes, ...children) => filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
export const option = (value, text) => element("option", { value }, text);
export const small = (text) => text && element("small", {}, text);

export function button(text, action, attributes = {}) {
  const node = element("button", { type: "button", ...attributes }, text);
  node.addEventListener("click", action);
  return node;
}

export const failure = (message, retry) => element("p", { class: "alert" }, `${message} `, retry && button("Try again", retry));

export function table(label, header, rows) {
  const row = ([first, ...rest]) => element("tr", {}, element("th", { scope: "row" }, first), ...rest.map((cell) => element("td", {}, cell)));
  const head = element("thead", {}, element("tr", {}, ...header.map((name) => element("th", { scope: "col" }, name))));
  return element("table", { "aria-label": label }, head, element("tbody", {}, ...rows.map(row)));
}
