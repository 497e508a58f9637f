// "Tick all", for a list or for one group in it, and the count of ticked rows.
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

document.addEventListener("change", ({ target }) => {
  if (target.dataset.ticks) ticksOf(target).forEach((tick) => (tick.checked = target.checked));
  if (target.closest("#together")) countTicks();
});
countTicks();
