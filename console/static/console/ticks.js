// "Tick all", for a list or for one group in it, the count of ticked rows, and the words on a batch's button.
// A box marked data-ticks stands for the rows inside its nearest ancestor that fits that selector.
"use strict";

const ticksOf = (box) => [...box.closest(box.dataset.ticks).querySelectorAll("[name=id]:enabled")];

function countTicks() {
  const ticked = document.querySelectorAll("#together [name=id]:checked").length;
  const counter = document.getElementById("ticked");
  if (counter) counter.textContent = ticked ? `${ticked} ticked` : "";
  for (const box of document.querySelectorAll("[data-ticks]")) {
    const ticks = ticksOf(box);
    box.closest("label").hidden = false;
    box.checked = ticks.length > 0 && ticks.every((tick) => tick.checked);
    box.indeterminate = !box.checked && ticks.some((tick) => tick.checked);
  }
}

// The same words as `BatchForm.label`.
function countPicks(form) {
  const button = form.querySelector("#decide-all");
  const counts = ["approve", "pass on", "send back", "drop"].map((verb) => [verb, form.querySelectorAll(`[data-verb="${verb}"]:checked`).length]);
  const words = counts.filter(([, count]) => count).map((each) => each.join(" ")).join(", ");
  if (!button) return;
  button.textContent = words ? words[0].toUpperCase() + words.slice(1) : "Nothing is chosen";
  button.disabled = !words;
  form.dataset.counted = "";
}

// Back and reload may restore the choices without a change event.
addEventListener("pageshow", () => setTimeout(() => document.querySelectorAll("#batch").forEach(countPicks)));

document.addEventListener("change", ({ target }) => {
  if (target.dataset.ticks) ticksOf(target).forEach((tick) => (tick.checked = target.checked));
  if (target.closest("#together")) countTicks();
  if (target.closest("#batch")) countPicks(target.form);
});
countTicks();
