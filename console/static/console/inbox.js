// The queue on a wide screen: an approval's own pages are fetched and shown in the pane beside the list, and a decision
// moves on to the next row. The address holds what is open, as ?open=ID, so that Back and reload work.
// Without this file, or without room for the pane, each row is an ordinary link. It builds on keys.js and ticks.js.
"use strict";

const pane = document.getElementById("pane");
const paneNews = document.getElementById("pane-news");
const panePage = document.getElementById("pane-page");
const queue = document.getElementById("queue");

const PLACE = /^(?!together$)\w+(\/(edit|review)(\/\w+)?)?$/;
const DECISIONS = ["approve", "revise", "reject", "happened", "not_happened", "answer"];
const TIMEOUT_MS = 30000;

let shown = { place: "", url: null }; // What the pane holds, as in "ID" or "ID/edit", and where it came from.
let loading = null; // Aborts the page that is being fetched.
let isSending = false;
const unsent = new Map(); // By place, the text that was typed there and not sent.

const hasRoom = () => pane.offsetParent !== null;
const idOf = (place) => place.split("/")[0];
const queueRows = () => [...queue.querySelectorAll("[data-approval]")];
const rowOf = (place) => queueRows().find((row) => row.dataset.approval === idOf(place));
const isSettled = (row) => Boolean(row.querySelector(".settled")?.textContent);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

function placeOf(address) {
  const url = new URL(address, location);
  const place = url.pathname.slice(location.pathname.length, -1);
  return url.origin === location.origin && url.pathname.startsWith(location.pathname) && PLACE.test(place) ? place : "";
}

function placeInAddress() {
  const place = new URLSearchParams(location.search).get("open") ?? "";
  return PLACE.test(place) ? place : "";
}

function addressWith(place) {
  const url = new URL(location.pathname + location.search, location);
  if (place) url.searchParams.set("open", place);
  else url.searchParams.delete("open");
  return url;
}

// Fetching

async function fetchPage(address, options = {}) {
  const signal = AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), options.signal].filter(Boolean));
  const response = await fetch(address, { ...options, signal });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const url = new URL(response.url);
  if (!url.pathname.startsWith(location.pathname)) {
    location.reload(); // Signed out. The queue's own address leads to the sign-in and back.
    throw new DOMException("Signed out", "AbortError");
  }
  return { page, url, status: response.status, redirected: response.redirected };
}

// An answer to one approval's poll must never be swapped into another's page, which has the same ids.
function stopPolls(within) {
  for (const each of within.querySelectorAll("[hx-get]")) htmx.trigger(each, "htmx:abort");
}

// It is emptied first, or htmx would carry attributes over between elements with the same id.
function fill(target, html) {
  stopPolls(target);
  for (const content of ["", html]) htmx.swap(target, content, { swapStyle: "innerHTML", settleDelay: 0 });
}

function setBusy(isBusy) {
  panePage.inert = isBusy; // What is on its way out can no longer be decided.
  pane.setAttribute("aria-busy", isBusy);
  if (isBusy) stopPolls(panePage);
}

pane.addEventListener("htmx:beforeRequest", (event) => panePage.inert && event.preventDefault());

// The pane

function mark(place) {
  const current = rowOf(place);
  for (const row of queueRows()) row.querySelector(".row-link").ariaCurrent = row === current ? "true" : null;
  if (!current?.matches(":hover")) current?.scrollIntoView({ block: "nearest" }); // No row moves under the pointer.
}

function remember(place, how) {
  if (how === "push" && place !== placeInAddress()) history.pushState(null, "", addressWith(place));
  else history.replaceState(null, "", addressWith(place));
}

function render({ page, url }, place) {
  const main = page.querySelector("main");
  for (const each of main.querySelectorAll("#offline, #keys, .keys-hint, .signpost")) each.remove();
  fill(panePage, main.innerHTML);
  panePage.className = `stack ${main.className}`;
  shown = { place, url };
  for (const [id, text] of unsent.get(place) ?? []) {
    const box = panePage.querySelector(`textarea#${CSS.escape(id)}`);
    if (!box || box.value) continue;
    box.value = text;
    box.closest("details")?.setAttribute("open", "");
  }
  setBusy(false);
  pane.scrollTop = 0;
  mark(place);
  if (panePage.querySelector("#decision.decision [data-default]")) settle(rowOf(place), "");
  markUnread();
}

function keepUnsent() {
  const typed = [...panePage.querySelectorAll("textarea[id]")].filter((box) => box.value !== box.defaultValue);
  unsent.set(shown.place, typed.map((box) => [box.id, box.value]));
}

function complain(words, id = "") {
  paneNews.replaceChildren(element("p", { id, className: "note bad", textContent: words }));
}

// Once the page has no decision left to offer, it says itself what became of one whose answer was lost.
panePage.addEventListener("htmx:afterSettle", () => {
  if (panePage.querySelector("#decision:not(.decision)")) document.getElementById("unanswered")?.remove();
});

// Returns whether it was shown. `history` is "push" or "replace".
async function openPlace(place, { history = "push", address = `${location.pathname}${place}/`, news = [] } = {}) {
  loading?.abort();
  if (!place) return closePane(history, news);
  const own = (loading = new AbortController());
  keepUnsent();
  setBusy(true);
  mark(place);
  try {
    const fetched = await fetchPage(address, { signal: own.signal });
    paneNews.replaceChildren(...news);
    render(fetched, placeOf(fetched.url));
    remember(shown.place, history);
    return true;
  } catch (error) {
    if (error.name === "AbortError") return false;
    complain("Sayso could not be reached, so that approval was not opened. Try again.");
    setBusy(false);
    mark(shown.place);
    remember(shown.place, "replace");
    return false;
  }
}

function closePane(history, news) {
  const row = rowOf(shown.place);
  keepUnsent();
  setBusy(false);
  fill(panePage, "");
  paneNews.replaceChildren(...news);
  shown = { place: "", url: null };
  mark("");
  remember("", history);
  row?.querySelector(".row-link").focus();
  return true;
}

// The list

function settle(row, words) {
  row?.querySelector(".settled")?.replaceChildren(...(words ? [element("span", { textContent: words })] : []));
  dropSettledTicks();
}

function dropSettledTicks() {
  for (const row of queueRows()) {
    const tick = row.querySelector("[name=id]");
    if (tick && (tick.disabled = isSettled(row))) tick.checked = false;
  }
  countTicks();
}

queue.addEventListener("htmx:afterSettle", dropSettledTicks);

function nextRow(place) {
  const rows = queueRows();
  const at = rows.indexOf(rowOf(place));
  return [...rows.slice(at + 1), ...rows.slice(0, Math.max(at, 0))].find((row) => !isSettled(row));
}

async function refreshQueue() {
  const fresh = (await fetchPage(addressWith(""))).page.getElementById("queue");
  if (!fresh) throw new Error("The queue could not be read.");
  const ticked = new Set([...queue.querySelectorAll("[name=id]:checked")].map((tick) => tick.value));
  fill(queue, fresh.innerHTML);
  for (const tick of queue.querySelectorAll("[name=id]")) tick.checked = ticked.has(tick.value);
  countTicks();
  mark(shown.place);
}

// Deciding

// One line about the approval that was just decided, which follows it until its call has ended.
function receiptFor({ page, url }, title) {
  const said = page.querySelector("main > .note.good")?.textContent ?? "";
  const standing = element("strong");
  const receipt = element("p", { className: "receipt" });
  const stop = /[.?!…]\s*$/.test(title) ? "" : ".";
  const [linked, rest] = said.includes("“") ? [said, " "] : [title.trim(), `${stop} ${said} `]; // It may quote the title itself.
  receipt.append("Before this: ", element("a", { href: url, textContent: linked }), rest, standing);
  const follow = async (page, wait) => {
    standing.textContent = page.querySelector("[data-call-state]")?.textContent ?? "";
    if (!page.querySelector("#poll[hx-get]") || wait > 16000) return;
    await new Promise((resolve) => setTimeout(resolve, wait));
    if (receipt.isConnected) follow(isSending ? page : (await fetchPage(url).catch(() => ({ page }))).page, wait * 2);
  };
  follow(page, 1000);
  return receipt;
}

async function moveOn(answer, place) {
  const row = rowOf(place);
  const title = (place === idOf(place) ? row?.querySelector(".row-link") : null) ?? panePage.querySelector("h1");
  const news = [receiptFor(answer, title.textContent)];
  const done = new Set([idOf(place), ...queueRows().filter(isSettled).map((each) => each.dataset.approval)]);
  settle(row, "Decided");
  let next = nextRow(place);
  if (!next) {
    await refreshQueue().catch(() => {});
    next = queueRows().find((each) => !done.has(each.dataset.approval) && !isSettled(each));
  }
  // With nothing left, or no way to reach it, the pane shows what became of the decision.
  return Boolean(next) && openPlace(next.dataset.approval, { news });
}

async function send(form, button) {
  const isInPane = panePage.contains(form);
  const target = new URL(button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "", isInPane ? shown.url : location);
  const body = new FormData(form, button);
  body.delete("then");
  const place = isInPane ? shown.place : "";
  const decides = DECISIONS.includes(body.get("decision")) || place.includes("/review");
  loading?.abort();
  keepUnsent();
  isSending = true;
  setBusy(true);
  try {
    const answer = await fetchPage(target, { method: "POST", body });
    if (answer.status >= 500 || [413, 429].includes(answer.status)) {
      return complain(answer.page.querySelector("main p")?.textContent ?? "Sayso could not take that just now. Try again.");
    }
    unsent.set(place, (unsent.get(place) ?? []).filter(([id]) => !form.querySelector(`#${CSS.escape(id)}`)));
    if (isInPane) form.reset();
    const isRecorded = place && decides && answer.redirected && !answer.page.querySelector("main > [role=status]:is(.warn, .bad), [data-stop]");
    if (!(isRecorded && (await moveOn(answer, place)))) {
      paneNews.replaceChildren();
      render(answer, placeOf(answer.url));
      // Back from the review leads to the form as it was filled in.
      if (place.includes("/edit") && shown.place.includes("/review")) remember(shown.place.replace("/review", "/edit"), "replace");
      remember(shown.place, idOf(shown.place) === idOf(place) && !answer.redirected ? "replace" : "push");
      document.getElementById(target.hash.slice(1))?.scrollIntoView();
    }
    pane.focus({ preventScroll: true });
    setBusy(false);
    panePage.querySelector("[autofocus]")?.focus();
    document.getElementById("queue-poll")?.dispatchEvent(new Event("decided"));
  } catch (error) {
    if (error.name !== "AbortError") complain("Sayso did not answer, so this may not be recorded. Sending it again is safe.", decides ? "unanswered" : "");
  } finally {
    isSending = false;
    setBusy(false);
  }
}

// Events

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || !hasRoom() || form.getAttribute("method") !== "post") return;
  if (!panePage.contains(form) && form.getAttribute("id") !== "together") return;
  event.preventDefault();
  if (!isSending) send(form, event.submitter);
});

document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[href], [data-first]");
  if (!link || event.defaultPrevented || !hasRoom() || !link.closest("#queue, #pane")) return;
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey || link.target) return;
  const href = link.getAttribute("href") ?? "";
  const isNext = link.matches("[data-first], [data-key=n]");
  const isBack = pane.contains(link) && href === location.pathname;
  if (href.startsWith("#") || !(isNext || isBack || link.id === "news" || placeOf(href))) return;
  event.preventDefault();
  if (isSending) return;
  if (link.id === "news") return refreshQueue().catch(() => complain("Sayso could not be reached. Try again."));
  const next = isNext && nextRow(shown.place)?.dataset.approval;
  const place = next || (isBack ? "" : placeOf(href));
  if (isNext && !place) return;
  if ((await openPlace(place, next || isBack ? {} : { address: href })) && place) pane.focus({ preventScroll: true });
});

// keys.js announces the row that j or k has moved to.
queue.addEventListener("rowchosen", ({ target }) => {
  const place = placeOf(target.href);
  if (place && hasRoom() && !isSending && target.ariaCurrent !== "true") openPlace(place, { history: shown.place ? "replace" : "push" });
});

// An empty queue reloads itself when work arrives, which would close the pane.
queue.addEventListener("htmx:configRequest", ({ detail }) => {
  if (panePage.querySelector("#decision, form:not(details form)")) detail.parameters.typing = "1";
});

function followAddress() {
  const place = placeInAddress();
  if (place && !hasRoom()) location.replace(`${location.pathname}${place}/`);
  else if (place !== shown.place) openPlace(place, { history: "replace" });
}

addEventListener("resize", () => (pane.inert = !hasRoom())); // No key may decide what is no longer on the screen.
addEventListener("popstate", followAddress);
followAddress();
