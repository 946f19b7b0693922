import js from "@eslint/js";
import typescript from "typescript-eslint";

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  js.configs.recommended,
  ...typescript.configs.strict,
  // tsc reports undefined names.
  { rules: { "no-undef": "off", eqeqeq: "error" } },
  { rules: { "no-restricted-properties": ["error", ...MARKUP.map((property) => ({ property }))] } },
];
