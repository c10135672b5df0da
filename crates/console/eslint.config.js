const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  { ignores: ["web/uplot", "eslint.config.js"] },
  js.configs.recommended,
  { languageOptions: { globals: { ...globals.browser, uPlot: "readonly" } } },
];
