// DOM helpers. Text enters the page only as text nodes, never as markup.

/** The variation selector requests the text glyph, which takes the CSS colour, not the emoji. */
const WARNING_SIGN = "⚠\ufe0e";

/** @param {string} tag @param {string} className
 * @param {(Node | string | false | undefined)[]} children `false` and `undefined` are skipped. */
function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => child !== false && child !== undefined));
  return element;
}

/** @param {string} id */
const getElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
const getInput = (id) => /** @type {HTMLInputElement} */ (getElement(id));

/** Creates the highlight of an alert, which has a sign so that it does not depend on colour.
 * @param {string} text */
const createAlertMark = (text) => createElement("mark", "", `${WARNING_SIGN}\u00a0${text}`);
