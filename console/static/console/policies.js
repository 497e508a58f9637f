// The policy form: shows only the options that fit the chosen outcome, keeps the condition's fields steady while the
// server updates their choices, and types offered names into a condition that is edited as text.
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

// A field is replaced only if its kind or its choices have changed, so that nothing is typed over.
document.addEventListener("htmx:oobBeforeSwap", ({ detail }) => {
  const shape = detail.target.dataset.shape;
  const fresh = detail.fragment.firstElementChild;
  if (shape !== undefined && shape === fresh.dataset.shape) detail.shouldSwap = false;
});

// An answer that is on its way describes the form as it was, and would put back a choice that has since been changed.
form.addEventListener("input", ({ target }) => {
  target.removeAttribute("aria-invalid");
  htmx.trigger("#reading", "htmx:abort");
});

form.addEventListener("htmx:afterSwap", ({ target }) => target.id === "trial" && htmx.trigger("#reading", "htmx:abort"));

// Enter in a field of the call that is being tried is meant for that call, and not for the form's first button.
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("#trial input")) return;
  event.preventDefault();
  document.getElementById(event.target.name === "past_run" ? "find" : "try").click();
});

form.addEventListener("click", ({ target }) => {
  const name = target.closest("[data-insert]")?.dataset.insert;
  if (!name) return;
  const condition = form.elements.when;
  condition.setRangeText(name, condition.selectionStart, condition.selectionEnd, "end");
  condition.focus();
  condition.dispatchEvent(new Event("input", { bubbles: true }));
});
