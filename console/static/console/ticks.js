// "Tick all", and the count of ticked rows, in a list whose rows can be acted on together.
"use strict";

const ticks = () => [...document.querySelectorAll("#together [name=id]")];
const tickAll = document.getElementById("tick-all");
if (tickAll) {
  const count = () => {
    const ticked = ticks().filter((tick) => tick.checked).length;
    document.getElementById("ticked").textContent = ticked ? `${ticked} ticked` : "";
    tickAll.checked = ticked === ticks().length;
  };
  tickAll.closest("label").hidden = false;
  tickAll.addEventListener("input", () => ticks().forEach((tick) => (tick.checked = tickAll.checked)));
  document.getElementById("together").addEventListener("change", count);
  count();
}
