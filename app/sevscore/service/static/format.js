export const words = (name) => name.replaceAll("_", " ");
export const choices = (feature) => (feature.kind === "boolean" ? [false, true] : feature.levels);
export const fixed = (number) => number.toFixed(2).replace(/^-(?=0\.00)/, "").replace("-", "−");
export const distance = (number) => (number > 0 && number < 0.005 ? "<0.01" : fixed(number));

// No estimate is shown as a certainty.
export function percent(probability) {
  if (probability < 0.01) return "<1%";
  return probability > 0.99 ? ">99%" : `${Math.round(probability * 100)}%`;
}

export function shown(feature, value) {
  if (value === null) return "missing";
  if (typeof value === "boolean") return value ? "yes" : "no";
  return typeof value === "number" ? `${value} ${feature.unit ?? ""}`.trim().replace(/^-/, "−") : value;
}
