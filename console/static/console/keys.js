// Keyboard triage. Single keys only move, open and tick; deciding always takes Ctrl+Enter.
"use strict";

const help = document.getElementById("keys");
const singleKeys = document.getElementById("single-keys");

// A key still held from the last decision, or the second click of two, must not decide a page that nobody has read.
let unreadTimer;
function markUnread() {
  const set = (isUnread) => (window.keysReady = !document.body.classList.toggle("unread", isUnread));
  set(true);
  clearTimeout(unreadTimer);
  unreadTimer = setTimeout(() => set(false), 500);
}
markUnread();

singleKeys.checked = localStorage.getItem("single-keys") !== "off";
singleKeys.addEventListener("change", () => localStorage.setItem("single-keys", singleKeys.checked ? "on" : "off"));
for (const button of document.querySelectorAll("[data-help]")) {
  button.hidden = false;
  button.addEventListener("click", () => help.showModal());
}

const list = document.getElementById("queue") ?? document;
const listedRows = () => [...list.querySelectorAll(".rows > li:has(.row-link)")];
const currentRow = () =>
  listedRows().find((row) => row.contains(document.activeElement)) ?? list.querySelector(".rows > li:has([aria-current])");

function move(by) {
  const rows = listedRows();
  const next = currentRow() ? rows.indexOf(currentRow()) + by : 0;
  const link = rows[Math.max(0, Math.min(next, rows.length - 1))]?.querySelector(".row-link");
  link?.focus();
  link?.dispatchEvent(new Event("rowchosen", { bubbles: true }));
}

function go(target) {
  const folded = target?.closest("details");
  if (folded) folded.open = true;
  if (target?.matches("a")) target.click();
  else target?.focus();
}

function confirm() {
  // Someone who has begun to write, or has opened another choice, does not mean the page's default.
  const begun = [...document.querySelectorAll("main details textarea")].find((each) => each.value || each.closest("details").open);
  // From the row whose approval is open beside the list, the keys mean that approval.
  const focused = document.activeElement.matches(".row-link[aria-current]") ? null : document.activeElement.closest("main form");
  const form = focused ?? begun?.form ?? document.querySelector("form[data-default]");
  const button = form?.querySelector("[data-confirm]");
  if (!button || form.closest("[inert]")) return;
  if (!form.elements.then) form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "then", value: "next" }));
  form.requestSubmit(button);
}

const KEYS = {
  j: () => move(1),
  k: () => move(-1),
  o: () => go(currentRow()?.querySelector(".row-link")),
  x: () => currentRow()?.querySelector("input[type=checkbox]")?.click(),
  "?": () => help.showModal(),
};

document.addEventListener("keydown", (event) => {
  if (help.open || event.isComposing) return;
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    if (event.target.closest("a, button, summary") && !event.target.closest("main form")) return;
    event.preventDefault();
    if (!event.repeat && window.keysReady) confirm();
    return;
  }
  const typing = event.target.matches("textarea, select, input:not([type=checkbox], [type=radio])");
  if (typing && event.key === "Escape") event.target.blur();
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !singleKeys.checked) return;
  const target = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key && !each.closest("[inert]"));
  if (!target && !Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  if (target) go(target);
  else KEYS[event.key]();
});

// An empty queue reloads itself when work arrives, unless that would wipe a search being typed.
document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (document.activeElement.closest("[role=search]") || help.open) detail.parameters.typing = "1";
});
