// Keeps a live page up to date. It changes the page in place, so that focus, scrolling and open details stay.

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
    for (const [index, child] of freshes.entries()) {
      if (index < olds.length) patch(olds[index], child);
      else old.append(child);
    }
    for (const child of olds.slice(freshes.length)) child.remove();
  } else if (old.nodeValue !== fresh.nodeValue) {
    old.nodeValue = fresh.nodeValue;
  }
}

/**
 * @param {number} status
 * @param {string} text
 */
function refusal(status, text) {
  const cause = text.trim().slice(0, 200);
  return status === 401 || status === 403 ? `You are no longer signed in: ${cause}` : `The answer was: ${cause}`;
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
      const answer = await fetch(location.href, { headers: { "X-Requested-With": "fetch" }, signal: AbortSignal.timeout(PATIENCE_MS) });
      const text = await answer.text();
      const isPage = answer.headers.get("content-type")?.startsWith("text/html");
      const fresh = isPage ? new DOMParser().parseFromString(text, "text/html").getElementById("content") : null;
      if (fresh && getSelection()?.isCollapsed !== false) patch(content, fresh);
      connection.textContent = fresh ? "" : `${refusal(answer.status, text)}; this page is out of date.`;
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
