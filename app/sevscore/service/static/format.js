export const words = (name) => name.replaceAll("_", " ");
export const choices = (feature) => (feature.kind === "boolean" ? [false, true] : feature.levels);
export const fixed = (number) => number.toFixed(2).replace(/^-(?=0\.00)/, "").replace("-", "−");
export const distance = (number) => (number > 0 && number < 0.005 ? "<0.01" : fixed(number));

// No estimate is shown as a certainty.
export function percent(probability) {
  if (probability < 0.01) return "<1%";
  return probability > 0.99 ? ">99%" : `${Math.round(probability * 100)}%`;
}

// A category's label, such as "died", is an outcome with a chance. The patient is in a risk band.
export const bandOf = (model, category) => model.band_names[model.categories.indexOf(category)];
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const horizon = ({ card: { horizon_days: days } }) => (days ? ` within ${days} ${days === 1 ? "day" : "days"}` : "");

export function shown(feature, value) {
  if (value === null) return "missing";
  if (typeof value === "boolean") return value ? "yes" : "no";
  return typeof value === "number" ? `${value} ${feature.unit ?? ""}`.trim().replace(/^-/, "−") : value;
}
