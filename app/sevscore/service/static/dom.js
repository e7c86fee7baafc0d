export const byId = (id) => document.getElementById(id);

// Children are appended as nodes or as text, never parsed, so that users' names and labels stay text.
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child !== null));
  return node;
}

export function table(label, header, rows) {
  const body = element("tbody");
  for (const [first, ...rest] of rows) {
    body.append(element("tr", {}, element("th", { scope: "row" }, first), ...rest.map((c) => element("td", {}, c))));
  }
  const head = element("thead", {}, element("tr", {}, ...header.map((name) => element("th", { scope: "col" }, name))));
  return element("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": label }, element("table", {}, head, body));
}
