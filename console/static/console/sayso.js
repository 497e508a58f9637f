// Local times, countdowns, the "connection lost" notice, steady updates, menus, the key for search, and a guard against
// double clicks. Every page works without this file.
"use strict";

const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
const relative = new Intl.RelativeTimeFormat("en", { numeric: "always" });
const exact = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const precise = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });

function phrase(seconds) {
  if (seconds <= 1 && seconds > -10) return "just now";
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size * 0.99);
  return relative.format(Math.round(seconds / size), unit);
}

function showTimes() {
  for (const element of document.querySelectorAll("time[data-relative], time[data-exact]")) {
    const moment = new Date(element.dateTime);
    // In the record of what someone saw, "a year ago" would misstate how fresh it was to them.
    const isExact = "exact" in element.dataset || element.closest("[data-past]");
    const text = isExact ? exact.format(moment) : phrase((moment - Date.now()) / 1000);
    if (element.textContent !== text) element.textContent = text;
    element.title = precise.format(moment);
  }
}

showTimes();
setInterval(showTimes, 10000);
document.addEventListener("htmx:afterSettle", showTimes);

// The same words as the filter `countdown`. It counts from the server's figure, since this device's clock may be wrong.
const deadlines = new WeakMap();
function countDown() {
  for (const element of document.querySelectorAll("[data-countdown]")) {
    if (!deadlines.has(element)) deadlines.set(element, Date.now() + element.dataset.countdown * 1000);
    const left = Math.max(0, Math.round((deadlines.get(element) - Date.now()) / 1000));
    const [size, unit] = left < 120 ? [1, "s"] : left < 7200 ? [60, "min"] : [3600, "h"];
    const text = left ? `Sending in ${Math.floor(left / size)} ${unit}` : "Sending as soon as it can";
    if (element.textContent !== text) element.textContent = text;
  }
}

countDown();
setInterval(countDown, 250);

// A request that the page itself gave up has no status, and says nothing about the connection.
const offline = document.getElementById("offline");
document.addEventListener("htmx:afterRequest", ({ detail }) => detail.xhr.status && (offline.hidden = detail.xhr.status < 500));
for (const failure of ["htmx:sendError", "htmx:timeout"]) document.addEventListener(failure, () => (offline.hidden = false));

// The signpost to the decision is needed only while the decision is out of sight.
function placeSignpost() {
  const signpost = document.querySelector(".signpost");
  const choice = document.querySelector("#decision :is(.button, .choice, textarea)")?.getBoundingClientRect();
  if (signpost && choice) signpost.classList.toggle("passed", choice.top >= 0 && choice.top < innerHeight - signpost.offsetHeight - 8);
}

placeSignpost();
for (const event of ["scroll", "resize", "toggle", "htmx:afterSettle"]) addEventListener(event, placeSignpost, true);

// While it is pointed at, has the focus, is scrolled into or shows a reply being written, what is marked data-steady
// stays put on the screen, however an update changes the height of what is above it.
document.addEventListener("htmx:beforeSwap", () => {
  const steady = document.querySelector("[data-steady]");
  if (!steady) return;
  const top = steady.getBoundingClientRect().top;
  const isRead = steady.querySelector("#words:not([hidden])")?.getBoundingClientRect().top < innerHeight;
  const inUse = top < 0 || isRead || steady.matches(":hover, :focus-within");
  const drift = () => steady.getBoundingClientRect().top - top;
  requestAnimationFrame(() => {
    steady.style.marginTop = "";
    if (!inUse) return;
    document.body.style.minHeight = `${scrollY + drift() + innerHeight}px`; // A short page could not scroll so far.
    scrollBy({ top: drift(), behavior: "instant" });
    steady.style.marginTop = `${Math.max(0, -drift())}px`; // Nor can any page scroll above its top.
  });
});

// "/" goes to the search box. The queue has a box of its own, which keys.js gives that key, and its switch for single keys holds here too.
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && event.target.closest(".top-search")) event.target.blur();
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("textarea, select, input:not([type=checkbox], [type=radio])")) return;
  const box = document.getElementById("search");
  if (!box || document.querySelector("[data-key='/'], dialog[open]") || localStorage.getItem("single-keys") === "off") return;
  event.preventDefault();
  box.focus();
  box.select();
});

// A menu closes on a click elsewhere, and on Escape.
const openMenus = () => document.querySelectorAll("details.menu[open]");
document.addEventListener("click", ({ target }) => openMenus().forEach((menu) => (menu.open = menu.contains(target))));
document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  for (const menu of openMenus()) {
    menu.open = false;
    menu.querySelector("summary").focus();
  }
});

for (const select of document.querySelectorAll("select[data-local-zone]")) {
  const zone = exact.resolvedOptions().timeZone;
  if ([...select.options].some((option) => option.value === zone)) select.value = zone;
}
