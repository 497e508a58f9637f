// Shows a model's reply while it is being written, in the element #words. The page's own updates put the journal's
// reply in its place, and take that element away whenever no reply can be under way.
"use strict";

(() => {
  const MAX_LENGTH = 20000; // The page cuts the finished reply too, and links to the rest.
  let source = null;
  let run = "";
  let step = 0;
  let words = "";

  const place = () => document.getElementById("words");

  function draw() {
    const element = place();
    if (!element) return;
    const isReplaced = step <= Number(element.dataset.replied ?? 0);
    const tidy = words.slice(0, MAX_LENGTH).trimStart().replace(/\n\s*\n/g, "\n\n");
    const shown = isReplaced ? "" : tidy + (words.length > MAX_LENGTH ? "…" : "");
    const paragraph = element.querySelector(".words");
    const text = paragraph.firstChild ?? paragraph.appendChild(new Text());
    // Appending leaves a selection alone.
    if (shown.startsWith(text.data)) text.appendData(shown.slice(text.length));
    else text.data = shown;
    element.hidden = !shown;
  }

  function forget() {
    words = "";
    draw();
  }

  const updatePage = () => document.body.dispatchEvent(new Event("run-moved"));

  function open(address) {
    let hasEnded = false;
    const opened = new EventSource(address);
    opened.addEventListener("text", ({ data }) => {
      const text = JSON.parse(data);
      if (text.step !== step) {
        [step, words] = [text.step, ""];
        updatePage(); // What led up to this reply belongs above it.
      }
      if (words.length <= MAX_LENGTH) words += text.delta;
      draw();
    });
    opened.addEventListener("reset", forget);
    opened.addEventListener("waiting", updatePage);
    opened.addEventListener("ended", () => {
      hasEnded = true;
      opened.close();
      updatePage();
    });
    // After a lost connection it resumes by itself. After a refusal it does not, and could miss a reset.
    opened.addEventListener("error", () => opened.readyState === EventSource.CLOSED && !hasEnded && forget());
    return opened;
  }

  // A browser opens only six connections to a site, so a tab that nobody sees gives its own back.
  function follow() {
    const wanted = document.hidden ? "" : (place()?.dataset.run ?? "");
    if (wanted !== run) {
      source?.close();
      [run, step, words] = [wanted, 0, ""];
      source = wanted ? open(place().dataset.stream) : null;
    }
    draw();
  }

  follow();
  for (const event of ["visibilitychange", "htmx:afterSwap"]) document.addEventListener(event, follow);
})();
