import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

export default defineConfig(
  globalIgnores(["target/", ".aws-sam/", "**/.venv/", "**/target/"]),
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error" } },
  { files: ["**/*.ts"], extends: [typescript.configs.recommended] },
  { files: ["**/*.mjs"], languageOptions: { globals: globals.node } },
  {
    // These files are concatenated into one script. tsc checks the names in their shared scope.
    files: ["functions/console/wallboard/*.js"],
    languageOptions: { sourceType: "script" },
    rules: {
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Queue names are text: append them as nodes.",
        })),
      ],
    },
  },
);
