// Keeps the page up to date, and asks before a button changes anything.
//
// It fetches the same page again and changes only what differs, so that focus, scroll and typed
// text stay as they are. It builds no markup of its own.

const INTERVAL_MS = 2000;
const TIMEOUT_MS = 15000;
const NOTICE_MS = 6000;

const byId = (id) => document.getElementById(id);
const pause = byId("pause");
let paused = false;
let timer, noticeTimer;
let turn = 0; // Only the latest request may change the page.

// Make `old` look like `fresh`. Children are matched by id, or else in order by their kind.
function morph(old, fresh, force) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh)) return;
  if (!force && wouldLoseFocus(old, fresh)) return old.classList.add("held-still");
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const key = (node) => (node.id ? `#${node.id}` : node.nodeName);
  const unused = Map.groupBy(old.childNodes, key);
  const children = [...fresh.childNodes].map((child) => {
    const match = unused.get(key(child))?.shift();
    if (match) morph(match, child, force);
    return match ?? child;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else old.insertBefore(child, next);
  }
}

// A list stands still while the keyboard is on a row that has left it.
function wouldLoseFocus(list, fresh) {
  if (!list.matches("[data-list]")) return false;
  const row = list.querySelector(":scope > :has(:focus-visible)");
  return row !== null && ![...fresh.children].some((each) => each.id === row.id);
}

async function load(address, options) {
  const response = await fetch(address, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.status === 401) location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const problem = page.getElementById("problem")?.textContent;
  return { page, problem: response.ok ? "" : (problem ?? `The gateway says ${response.status}.`) };
}

const unreachable = () => ({ problem: "The gateway does not answer." });

async function update({ force = false } = {}) {
  clearTimeout(timer);
  const mine = ++turn;
  const wanted = () => force || (!paused && !document.hidden);
  if (wanted()) {
    const { page, problem } = await load(location.href).catch(unreachable);
    if (mine !== turn) return;
    warnOf(problem);
    const reading = byId("confirm").open || String(getSelection()) !== "";
    if (!problem && wanted() && (force || !reading)) replaceWith(page, force);
    showState(!byId("outage").hidden ? "Stale" : reading ? "Held" : "Live");
  }
  timer = setTimeout(update, INTERVAL_MS);
}

function showState(state) {
  pause.textContent = pause.dataset.state = paused ? "Paused" : state;
}

function warnOf(problem) {
  const banner = byId("outage");
  banner.hidden = !problem || byId("error") !== null; // An error page says so itself.
  if (banner.hidden) return;
  document.title = "Out of date · vericlust";
  const warning = `${problem} What you see is out of date.`;
  if (banner.textContent !== warning) banner.textContent = warning; // Or it is read out again.
}

function replaceWith(page, force) {
  const focused = document.activeElement;
  document.title = page.title;
  for (const id of ["pages", "account", "main"]) morph(byId(id), page.getElementById(id), force);
  // Moving an element takes the focus from it.
  if (document.activeElement !== focused) {
    (focused.isConnected ? focused : byId("main")).focus({ preventScroll: true });
  }
  document.dispatchEvent(new Event("updated"));
}

function confirmed({ question, consequence, verb }) {
  const dialog = byId("confirm");
  byId("question").textContent = question;
  byId("consequence").textContent = consequence;
  byId("proceed").textContent = verb;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

function tell(text, tone) {
  clearTimeout(noticeTimer);
  Object.assign(byId("notice"), { textContent: text, className: tone });
  noticeTimer = setTimeout(() => (byId("notice").textContent = ""), NOTICE_MS);
}

document.addEventListener("submit", async (event) => {
  if (!event.target.matches(".action")) return;
  event.preventDefault();
  // Copied now, since an update may give the form to another job.
  const { action, dataset } = event.target.cloneNode();
  if (!(await confirmed(dataset))) return;
  const { problem } = await load(action, { method: "POST" }).catch(unreachable);
  tell(problem || dataset.done, problem ? "bad" : "good");
  update({ force: true });
});

pause.addEventListener("click", () => {
  paused = !paused;
  showState("Live");
  update();
});

document.addEventListener("visibilitychange", () => update());
// A phone shows only a part of the timeline, and the present is at its right.
for (const box of document.querySelectorAll(".recent .scroll")) box.scrollLeft = box.scrollWidth;
pause.hidden = false;
timer = setTimeout(update, INTERVAL_MS);
