// The console as an app on a home screen: the number on its icon, and a way back. There is no service worker, so that
// nothing is kept on the device. The number therefore changes only while the app is open.
"use strict";

(() => {
  const script = document.currentScript;
  const { waitingUrl, signedOut } = script.dataset;
  const show = (count) => navigator.setAppBadge?.(count).catch(() => {}); // Zero clears it. A device may refuse.
  if (signedOut !== undefined) show(0);
  if (!waitingUrl || !(navigator.standalone || matchMedia("(display-mode: standalone)").matches)) return;

  // An app has no browser's bar around it.
  const back = document.getElementById("app-back");
  back.hidden = !(window.navigation?.canGoBack ?? history.length > 1);
  back.addEventListener("click", () => history.back());

  if (!navigator.setAppBadge) return;
  async function refresh() {
    liveUpdates.noteFetch(script);
    const response = await fetch(waitingUrl, { redirect: "manual" }).catch(() => null);
    if (response?.type === "opaqueredirect") show(0); // The session has ended.
    else if (response?.ok) show((await response.json()).waiting);
    else liveUpdates.noteFailure(script);
  }
  refresh();
  script.dataset.live = "approvals";
  script.addEventListener("outdated", refresh);
  setInterval(() => liveUpdates.isCurrent(script) || refresh(), 15000);
  document.addEventListener("visibilitychange", () => document.hidden && refresh()); // So that the last decision is counted.

  // An iPhone shows the number only for an app that may notify, and asks that only after a tap.
  const offer = document.getElementById("allow-badge");
  if (!offer || !navigator.standalone || window.Notification?.permission !== "default") return;
  offer.hidden = false;
  offer.querySelector("button").addEventListener("click", async () => {
    offer.hidden = (await Notification.requestPermission()) !== "default";
    refresh();
  });
})();
