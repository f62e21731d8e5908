// The Explore view works without this file. It adds recent suggestions, more inputs for a list, and copy buttons.
"use strict";

{
  const form = document.querySelector("form[data-suggestions]");

  fetch(form.dataset.suggestions)
    .then((response) => (response.ok ? response.json() : {}))
    .then((suggestions) => {
      for (const [id, values] of Object.entries(suggestions)) {
        document.getElementById(id).append(...values.map((value) => new Option(value)));
      }
    });

  // A list always ends with a blank row.
  form.addEventListener("input", ({ target }) => {
    const row = target.closest("[data-repeat]");
    if (!row || row.nextElementSibling?.matches("[data-repeat]")) return;
    const blankRow = row.cloneNode(true);
    for (const input of blankRow.children) input.value = "";
    row.after(blankRow);
  });

  document.addEventListener("submit", ({ target }) => {
    if (target.matches(".explore form:not([data-download])")) target.closest(".explore").ariaBusy = "true";
  });
  addEventListener("pageshow", () => (form.closest(".explore").ariaBusy = null)); // after the Back button

  document.addEventListener("click", async ({ target }) => {
    if (!target.matches("[data-copy-snippet]")) return;
    const code = target.closest(".snippet").querySelector("code");
    getSelection().selectAllChildren(code); // over plain HTTP there is no clipboard API, so the user copies it
    if (!navigator.clipboard) return;
    await navigator.clipboard.writeText(code.textContent);
    target.textContent = "Copied";
  });
}
