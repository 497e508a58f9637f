// A support chat that talks to Sayso with a chat token. It draws itself inside <div id="chat" data-token-url="...">.
// That address is on your own server. It takes {continues} and answers {token, sayso, continues}.

const root = document.getElementById("chat");
root.innerHTML = `
  <div class="chat-log" role="log" aria-label="Conversation" tabindex="0"></div>
  <p class="chat-problem" role="alert"></p>
  <form class="chat-form">
    <textarea name="words" rows="2" aria-label="Message" placeholder="Write a message"></textarea>
    <label><input name="photos" type="file" accept="image/*,application/pdf" multiple><span>Add a photo</span></label>
    <button name="stop" type="button" hidden>Stop</button>
    <button name="send" disabled>Send</button>
  </form>`;
const [log, problem, form] = root.children;
const { words, photos, stop, send } = form.elements;

const SAVED = "sayso-chat";
const WAITS = { approval: "Waiting for a manager. You can still write.", paused: "A colleague will take a look." };
const ENDS = { completed: "", cancelled: "Stopped.", failed: "Something went wrong. Please write again." };
const unfinished = new Set();
let session;

// Talking to Sayso.

class Refused extends Error {
  constructor(status, detail) {
    super(detail ?? "That did not work. Please try again.");
    this.status = status;
  }
}

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

// Only the id of a run is kept. Each visit gets a new token for that run's conversation.
async function renew() {
  const body = JSON.stringify({ continues: localStorage.getItem(SAVED) });
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(root.dataset.tokenUrl, { method: "POST", headers, body });
  if (!response.ok) throw new Refused(response.status, "The chat is not available just now.");
  session = await response.json();
  if (!session.continues) localStorage.removeItem(SAVED);
}

async function request(path, { body, headers } = {}) {
  const ask = () =>
    fetch(`${session.sayso}/api/v1${path}`, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${session.token}`, "Content-Type": "application/json", ...headers },
      body: body && JSON.stringify(body),
    });
  let response = await ask();
  if (response.status === 401) response = await renew().then(ask);
  if (response.ok) return response;
  throw new Refused(response.status, (await response.json().catch(() => ({}))).detail);
}

// An EventSource cannot send a header, and a token must not go into a URL, so the stream is read with fetch.
async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const event = Object.fromEntries([...block.matchAll(/^(\w+): (.*)$/gm)].map((field) => field.slice(1)));
      if (event.id) yield { id: event.id, name: event.event, ...JSON.parse(event.data) };
    }
  }
}

// Follows a turn to its end. A lost connection goes on from the last event, so no word is lost or doubled.
async function follow(id, turn) {
  unfinished.add(id);
  stop.hidden = false;
  turn.note("…");
  for (let last = "", seconds = 1; unfinished.has(id); seconds = Math.min(seconds * 2, 15)) {
    try {
      for await (const event of eventsOf(await request(`/runs/${id}/stream`, { headers: { "Last-Event-ID": last } }))) {
        [last, seconds] = [event.id, 1];
        if (event.name === "text") turn.write(event.step, event.delta);
        if (event.name === "reset") turn.takeBack(event.step);
        if (event.name === "waiting") turn.note(WAITS[event.kind] ?? "…");
        if (event.name === "ended") {
          turn.end(event);
          unfinished.delete(id);
        }
      }
    } catch (error) {
      if (error.status < 500 && error.status !== 429) {
        turn.note(error.message);
        unfinished.delete(id);
      }
    }
    stop.hidden = !unfinished.size;
    if (unfinished.has(id)) await pause(seconds);
  }
}

// Drawing. Everyone's words are set as text, never as HTML.

function paragraph(kind, text = "") {
  return Object.assign(document.createElement("p"), { className: `chat-${kind}`, textContent: text });
}

function keepingEndInView(change) {
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  change();
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

class Turn {
  #replies = new Map();
  #note = paragraph("note");

  constructor(run) {
    const said = [run.input, ...run.files.map((file) => `Attached: ${file.name}`)].filter(Boolean).join("\n");
    log.append(paragraph("customer", said), this.#note);
    log.scrollTop = log.scrollHeight;
  }

  write(step, text) {
    keepingEndInView(() => {
      if (!this.#replies.has(step)) this.#note.before(this.#replies.set(step, paragraph("agent")).get(step));
      this.#replies.get(step).append(text);
      this.#note.textContent = "";
    });
  }

  takeBack(step) {
    this.#replies.get(step)?.remove();
    this.#replies.delete(step);
  }

  note(text) {
    keepingEndInView(() => (this.#note.textContent = text));
  }

  end({ state, output }) {
    if (output && !this.#replies.size) this.write(0, output); // A workflow has an output, and no replies.
    this.note(ENDS[state]);
  }
}

function show(run) {
  const turn = new Turn(run);
  if (!(run.state in ENDS)) return void follow(run.id, turn); // Its stream starts from its first word.
  for (const reply of run.replies) turn.write(reply.step, reply.text);
  turn.end(run);
}

// What the customer does.

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: reader.result });
    reader.onerror = () => reject(new Refused(400, `${file.name} could not be read.`));
    reader.readAsDataURL(file);
  });
}

// The key stays until the message changes, so pressing Send again after a lost answer does not send it twice.
let key;
form.addEventListener("input", noteChange);

function noteChange() {
  key = undefined;
  photos.nextSibling.textContent = photos.files.length ? `${photos.files.length} attached` : "Add a photo";
}

async function sendMessage() {
  const files = await Promise.all([...photos.files].map(encoded));
  const continues = localStorage.getItem(SAVED);
  if (continues && !session.continues) await renew(); // Another tab may have begun the conversation.
  const headers = { "Idempotency-Key": (key ??= crypto.getRandomValues(new Uint32Array(4)).join("-")) };
  const post = (how) => request("/runs", { headers, body: { input: words.value.trim(), files, continues, ...how } });
  // A turn that is paused for a colleague cannot be interrupted, so the message then waits behind it.
  const response = await post(continues && { if_waiting: "interrupt" }).catch((error) => {
    if (error.status === 409) return post();
    throw error;
  });
  const run = await response.json();
  localStorage.setItem(SAVED, (session.continues = run.id));
  form.reset();
  noteChange();
  show(run);
}

async function attempt(action) {
  [problem.textContent, send.disabled, words.readOnly] = ["", true, action === sendMessage];
  try {
    await action();
  } catch (error) {
    problem.textContent = error instanceof Refused ? error.message : "The chat cannot be reached. Please try again.";
  }
  [send.disabled, words.readOnly] = [!session, false];
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!send.disabled && (words.value.trim() || photos.files.length)) attempt(sendMessage);
});

words.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    form.requestSubmit();
  }
});

stop.addEventListener("click", () =>
  attempt(() => Promise.all([...unfinished].map((id) => request(`/runs/${id}/cancel`, { body: {} })))),
);

attempt(async () => {
  await renew();
  const runs = [];
  for (let cursor = ""; cursor !== null; ) {
    const page = await (await request(`/runs?cursor=${cursor}`)).json();
    runs.push(...page.items);
    cursor = page.next;
  }
  runs.reverse().forEach(show);
});
