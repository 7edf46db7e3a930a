import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["crates/ichor-ui/assets/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["e2e/browser/*.js"], languageOptions: { globals: globals.nodeBuiltin } },
];
