// Keeps a live page up to date. It changes the page in place, so that focus, scrolling and open details stay.
"use strict";

const PERIOD_MS = 2000;
const PATIENCE_MS = 15000;

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) {
    old.parentNode?.replaceChild(fresh, old);
  } else if (old instanceof Element && fresh instanceof Element) {
    for (const name of old.getAttributeNames()) {
      if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
    freshes.forEach((child, index) => (index < olds.length ? patch(olds[index], child) : old.append(child)));
    olds.slice(freshes.length).forEach((child) => child.remove());
  } else if (old.nodeValue !== fresh.nodeValue) {
    old.nodeValue = fresh.nodeValue;
  }
}

/**
 * @param {HTMLInputElement} toggle
 * @param {HTMLElement} connection
 * @param {HTMLElement} content
 */
async function keepFresh(toggle, connection, content) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
    if (!toggle.checked || document.hidden) continue;
    try {
      const answer = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
      const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").getElementById("content");
      if (!fresh) throw new Error("the answer is no page of the console");
      if (getSelection()?.isCollapsed !== false) patch(content, fresh);
      connection.textContent = "";
    } catch {
      connection.textContent = "The master does not answer; this page is out of date.";
    }
  }
}

const [live, connection, content] = ["live", "connection", "content"].map((id) => document.getElementById(id));
const toggle = live?.querySelector("input");
if (live && toggle && connection && content) {
  live.hidden = false;
  keepFresh(toggle, connection, content);
}
