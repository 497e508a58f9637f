// Holds back a page's polls for as long as the server's stream says that nothing has changed, and sends one at once when
// something has. An element that polls names its topic in data-live. Without a working stream it polls as htmx tells it to.
"use strict";

const liveUpdates = (() => {
  const { stream, worker } = document.currentScript.dataset;
  const TRUST_MS = 60000; // Time alone changes a page too, and ends sessions.
  const SILENCE_MS = 30000; // The worker passes on the server's heartbeats, unless the browser has stopped it.
  const isShared = "SharedWorker" in window;
  const fetched = new WeakMap(); // For each element, its topic's version when it last asked for its update, and that time.
  let port = null;
  let followed = "";
  let versions = {};
  let heardAt = 0;

  // A tab that nobody sees keeps up only the number in its title, and the app's icon.
  const isWanted = (element) => !document.hidden || element.matches("#queue-poll, script");
  const elements = () => [...document.querySelectorAll("[data-live]:is([hx-get], script)")].filter(isWanted);
  const versionOf = (element) => (Date.now() - heardAt < SILENCE_MS ? versions[element.dataset.live] : undefined);

  function isCurrent(element) {
    const [last, version] = [fetched.get(element), versionOf(element)];
    return Boolean(version) && last?.version === version && Date.now() - last.at < TRUST_MS;
  }

  const noteFetch = (element) => fetched.set(element, { version: versionOf(element), at: Date.now() });
  const noteFailure = (element) => fetched.delete(element);
  const update = (element) => element.dispatchEvent(new Event("outdated"));

  function hear({ data }) {
    const before = versions;
    [versions, heardAt] = [data, Date.now()];
    for (const element of elements()) {
      if (versions[element.dataset.live] !== before[element.dataset.live] && !isCurrent(element)) update(element);
    }
  }

  function say(topics, isInDoubt = false) {
    if (!port && topics.length) {
      port = isShared ? new SharedWorker(worker).port : new Worker(worker);
      port.onmessage = hear;
    }
    followed = topics.join();
    versions = Object.fromEntries(topics.map((topic) => [topic, versions[topic]]));
    port?.postMessage({ stream, topics, isInDoubt });
  }

  const topics = () => (document.hidden && !isShared ? [] : [...new Set(elements().map((each) => each.dataset.live))]);
  const follow = () => topics().join() !== followed && say(topics());

  // After a sleep or a change of network, the stream may be dead without knowing it.
  function catchUp({ type }) {
    say(topics(), type !== "visibilitychange");
    if (!document.hidden) elements().forEach((element) => (noteFailure(element), update(element)));
  }

  // Only htmx's timer makes a request with no event behind it.
  document.addEventListener("htmx:confirm", (event) => {
    const { elt, triggeringEvent } = event.detail;
    if (elt.dataset.live && !triggeringEvent && (!isWanted(elt) || isCurrent(elt))) event.preventDefault();
  });
  document.addEventListener("htmx:beforeSend", ({ detail }) => {
    const { elt, xhr } = detail;
    if (!elt.dataset.live) return;
    noteFetch(elt);
    xhr.addEventListener("loadend", () => (!xhr.status || xhr.status === 429 || xhr.status >= 500) && noteFailure(elt));
  });
  document.addEventListener("htmx:afterSettle", follow);
  document.addEventListener("visibilitychange", catchUp);
  for (const change of ["online", "offline"]) addEventListener(change, catchUp);
  addEventListener("pageshow", follow);
  addEventListener("pagehide", () => say([]));
  setInterval(() => say(topics()), 30000);
  return { isCurrent, noteFetch, noteFailure };
})();
