// Holds one stream for all of a browser's tabs, as a shared worker, since HTTP/1.1 allows only six connections to a site.
// Each tab says which topics it follows, and is told their versions. It is told of none while the stream is not working.
"use strict";

const MAX_TOPICS = 20; // The server's limit. Tabs beyond it poll.
const SILENCE_MS = 25000; // The server speaks every ten seconds. Silence means a proxy that buffers, or a dead connection.
const ABSENCE_MS = 180000; // A tab that crashes says no goodbye. A hidden one may speak only once a minute.

const tabs = new Map();
let versions = {};
let source = null;
let address = "";
let heardAt = 0;
let retryAt = 0;
let failures = 0;
let following = 0;

function tell() {
  for (const [port, { topics }] of tabs) port.postMessage(Object.fromEntries(topics.map((topic) => [topic, versions[topic]])));
}

function close() {
  source?.close();
  [source, address] = [null, ""];
}

function fail() {
  close();
  versions = {};
  retryAt = Date.now() + Math.min(60000, 1000 * 2 ** failures++) * (0.5 + Math.random() / 2);
  tell();
}

// Opens, changes or gives up the stream. It goes by the clock and not by timers, which stand still while a device sleeps.
function follow() {
  for (const [port, { at }] of tabs) if (Date.now() - at > ABSENCE_MS) tabs.delete(port);
  if (source && Date.now() - heardAt > SILENCE_MS) fail();
  const wanted = [...tabs.values()].filter(({ topics }) => topics.length);
  const topics = [...new Set(wanted.flatMap((tab) => tab.topics))].slice(0, MAX_TOPICS).sort();
  const next = topics.length ? `${wanted[0].stream}?${new URLSearchParams(topics.map((topic) => ["topic", topic]))}` : "";
  if (next === address || Date.now() < retryAt) return;
  if (!source) heardAt = Date.now();
  close();
  versions = Object.fromEntries(topics.map((topic) => [topic, versions[topic]]));
  tell();
  if (!next) return;
  [source, address] = [new EventSource(next), next];
  source.addEventListener("error", fail);
  source.addEventListener("versions", ({ data }) => {
    [heardAt, failures] = [Date.now(), 0];
    Object.assign(versions, JSON.parse(data));
    tell();
  });
}

function listen(port) {
  port.onmessage = ({ data }) => {
    if (data.topics.length) tabs.set(port, { ...data, at: Date.now() });
    else tabs.delete(port);
    if (data.isInDoubt && source) fail();
    tell();
    clearTimeout(following);
    following = setTimeout(follow, 200); // Going from one tab or page to another changes the topics twice.
  };
}

setInterval(follow, 1000);
if ("onconnect" in self) self.onconnect = ({ ports }) => listen(ports[0]);
else listen(self); // A browser without shared workers gives each visible tab a worker of its own.
