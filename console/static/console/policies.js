// The policy form: shows only the options that fit the chosen outcome, and types offered names into the condition.
// Without this file every option is shown, and the server refuses those that do not fit.
"use strict";

const form = document.getElementById("rule");

function showFittingOptions() {
  for (const section of form.querySelectorAll("fieldset[data-for]")) {
    section.hidden = section.disabled = !section.dataset.for.split(" ").includes(form.elements.then.value);
  }
}

showFittingOptions();
form.addEventListener("input", showFittingOptions);

form.addEventListener("click", ({ target }) => {
  const name = target.closest("[data-insert]")?.dataset.insert;
  if (!name) return;
  const condition = form.elements.when;
  condition.setRangeText(name, condition.selectionStart, condition.selectionEnd, "end");
  condition.focus();
  condition.dispatchEvent(new Event("input", { bubbles: true }));
});
