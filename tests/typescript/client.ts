// This compiles only if each line marked as an expected error is one, and no other line is.
import type { paths } from "./api";

type Scoring = "/score" | "/score/batch" | "/models/ward/score" | "/models/ward/score/batch";
type Body<Path extends Scoring> = paths[Path]["post"]["requestBody"]["content"]["application/json"];
type Answer<Path extends Scoring> = paths[Path]["post"]["responses"][200]["content"]["application/json"];
declare function post<Path extends Scoring>(path: Path, body: Body<Path>): Answer<Path>;

const features = { age: 68, temperature: 38, diabetes: false };

export const score: number = post("/score", { features }).score;
export const category: string = post("/models/ward/score", { features: { ...features, lactate: 2 } }).category;
export const outcomes: (number | string)[] = post("/score/batch", { patients: [{ id: 1, features }] }).results.map(
  (result) => ("error" in result ? result.error.detail : result.score),
);

// @ts-expect-error
post("/score", { features: { ...features, lactat: 2 } });
// @ts-expect-error
post("/models/ward/score", { features: { ...features, lactat: 2 } });
// @ts-expect-error
post("/score/batch", { patients: [{ features: { ...features, lactat: 2 } }] });
// @ts-expect-error
post("/models/ward/score/batch", { patients: [{ features: { ...features, lactat: 2 } }] });
// @ts-expect-error
post("/score", { features: { ...features, pain: "Sever" } });
