// Lints all JavaScript but what is vendored. The report's page runs in a browser, and the rest in Node.js.
import js from "@eslint/js";
import globals from "globals";

const page = "crates/export/src/html/page/**";

export default [
  { ignores: ["**/target/", "**/vendor/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": ["error", { destructuring: "all" }] } },
  { ignores: [page], languageOptions: { globals: globals.node } },
  // A test hands functions to the browser.
  { files: ["crates/cli/tests/browser/**"], languageOptions: { globals: globals.browser } },
  {
    files: [page],
    languageOptions: { globals: { ...globals.browser, uPlot: "readonly" } },
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "A program's names must stay text: build elements with dom.js.",
        })),
      ],
      // assets.rs joins the modules by dropping `import` statements and the word `export`.
      "no-restricted-syntax": [
        "error",
        "ExportDefaultDeclaration",
        "ExportSpecifier",
        "ImportDefaultSpecifier",
        "ImportNamespaceSpecifier",
      ],
      "no-useless-rename": "error",
    },
  },
];
