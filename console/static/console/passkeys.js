// Has a passkey made, or a challenge signed, when a button with data-passkey="create" or "get" sends its form. The
// options are JSON in its data-options, or are fetched from its data-options-url so that the challenge is fresh. The
// answer goes into the form's field "credential", and any problem into its element with data-passkey-problem.
"use strict";

(() => {
  const bytes = (text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (each) => each.charCodeAt(0));
  const text = (buffer) => btoa(String.fromCharCode(...new Uint8Array(buffer))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  const PROBLEMS = {
    NotAllowedError: "No passkey was used. You may have cancelled, or this device may have none for Sayso.",
    InvalidStateError: "This device has a passkey for your account already.",
    SecurityError: "The browser does not allow passkeys at this address.",
    NotSupportedError: "This device cannot keep the kind of passkey that Sayso needs.",
    ConstraintError: "This device needs a screen lock or a PIN before it can keep a passkey.",
    TypeError: "Sayso could not be reached. Try again.",
    SyntaxError: "This page is out of date. Reload it and try again.",
  };

  async function optionsOf({ dataset }) {
    if (dataset.options) return JSON.parse(dataset.options);
    const response = await fetch(dataset.optionsUrl);
    const body = await response.json();
    if (!response.ok) throw new Error(body.detail);
    return body;
  }

  // The browsers' own parseRequestOptionsFromJSON and toJSON are too new for many phones.
  async function ask(button) {
    if (!window.PublicKeyCredential) throw new Error("This browser cannot use passkeys. Open the page in another, such as your phone's own.");
    const publicKey = await optionsOf(button);
    publicKey.challenge = bytes(publicKey.challenge);
    for (const each of [publicKey.user ?? [], publicKey.allowCredentials ?? [], publicKey.excludeCredentials ?? []].flat()) each.id = bytes(each.id);
    const { id, rawId, type, response } = await navigator.credentials[button.dataset.passkey]({ publicKey });
    const parts = ["clientDataJSON", "attestationObject", "authenticatorData", "signature", "userHandle"].filter((name) => response[name]);
    return JSON.stringify({ id, rawId: text(rawId), type, response: Object.fromEntries(parts.map((name) => [name, text(response[name])])) });
  }

  let state = "idle";
  // It captures, so that htmx and the queue's script see the form only once it has the answer.
  addEventListener("submit", async (event) => {
    const { target: form, submitter: button } = event;
    if (!button?.dataset.passkey || state === "sending") return;
    event.preventDefault();
    event.stopImmediatePropagation();
    if (state === "asking") return;
    // A live page may redraw the form while the device is asking. The same options mean the same thing to sign.
    const current = () => button.isConnected ? button : [...document.querySelectorAll("[data-options]")].find((each) => each.dataset.options === button.dataset.options) ?? button;
    [state, form.querySelector("[data-passkey-problem]").hidden] = ["asking", true];
    try {
      const [answer, live] = [await ask(button), current()];
      live.form.elements.credential.value = answer;
      state = "sending";
      live.form.requestSubmit(live);
    } catch (error) {
      const problem = current().form.querySelector("[data-passkey-problem]");
      [problem.textContent, problem.hidden] = [PROBLEMS[error.name] ?? error.message, false];
    } finally {
      state = "idle";
    }
  }, true);
})();
