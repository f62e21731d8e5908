// Every view works without this file. It applies Airflow's theme and enhances links and forms.
"use strict";

const root = document.documentElement;
const airflow = window.frameElement ? window.parent : null;
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const storedTheme = localStorage.getItem("theme") ?? "system";
  const dark = airflow
    ? airflow.document.documentElement.classList.contains("dark")
    : storedTheme === "dark" || (storedTheme === "system" && systemIsDark.matches);
  root.dataset.theme = dark ? "dark" : "light";
  dispatchEvent(new Event("themechange"));
}

applyTheme();
systemIsDark.addEventListener("change", applyTheme);
if (airflow) {
  root.classList.add("framed");
  const observer = new MutationObserver(applyTheme);
  observer.observe(airflow.document.documentElement, { attributeFilter: ["class"] });
  // A browser skips autofocus in a frame, which would leave the focus at the top of every view.
  addEventListener("DOMContentLoaded", () => document.querySelector("[autofocus]")?.focus());
}

document.addEventListener("click", async (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (airflow && "airflow" in link.dataset) {
    // Navigate with Airflow's router. Otherwise Airflow would load again inside the frame.
    event.preventDefault();
    airflow.history.pushState(null, "", link.href);
    airflow.dispatchEvent(new PopStateEvent("popstate"));
  } else if ("copy" in link.dataset && navigator.clipboard) {
    event.preventDefault();
    await navigator.clipboard.writeText(link.href);
    link.textContent = "Copied";
  }
});

// A pointer selection submits at once. Arrow keys step through other options, so keyboard users press the button.
let isUsingKeyboard = false;
document.addEventListener("keydown", () => (isUsingKeyboard = true));
document.addEventListener("pointerdown", () => (isUsingKeyboard = false));
document.addEventListener("change", ({ target }) => {
  if (!isUsingKeyboard && target.matches("select[data-submit]")) target.form.requestSubmit();
});

// The step form: describe the filter while it is edited.
let debounceTimer, abortController;
document.addEventListener("input", ({ target }) => {
  const form = target.closest("form[data-explain]");
  if (!form || target.name === "name") return;
  clearTimeout(debounceTimer);
  abortController?.abort();
  document.getElementById("preview")?.remove();
  debounceTimer = setTimeout(async () => {
    const description = document.getElementById("description");
    const { signal } = (abortController = new AbortController());
    try {
      const body = new URLSearchParams(new FormData(form));
      const response = await fetch(form.dataset.explain, { method: "POST", body, signal });
      if (!response.ok) throw new Error(response.statusText);
      description.innerHTML = await response.text();
    } catch {
      if (!signal.aborted) description.textContent = "The filter cannot be validated now.";
    }
  }, 250);
});

// Writes are idempotent on the server. But the second click of a double click can arrive after the next page has
// loaded, where the pointer is over another step's button.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")?.form?.method === "post") event.preventDefault();
  if (event.target.matches("[data-back]")) history.back();
});

// Replaces the `data-live` elements with those of a new response, while the page is visible.
async function pollForUpdates(url) {
  const status = document.getElementById("updated");
  if (!document.hidden) {
    try {
      const response = await fetch(url, { signal: AbortSignal.timeout(60_000) });
      if (!response.ok) throw new Error(`HTTP ${response.status}`);
      const newDocument = new DOMParser().parseFromString(await response.text(), "text/html");
      for (const element of document.querySelectorAll("[data-live]")) {
        const newElement = newDocument.getElementById(element.id);
        // An unchanged element stays, with its focus and its selected text.
        if (newElement && !newElement.isEqualNode(element)) element.replaceWith(newElement);
      }
    } catch {
      if (status.matches(".muted")) status.append(": updates are failing");
      status.classList.replace("muted", "negative");
    }
  }
  schedulePoll(url);
}

function schedulePoll(url) {
  setTimeout(pollForUpdates, 1000 * document.getElementById("updated").dataset.pollSeconds, url);
}

addEventListener("DOMContentLoaded", () => {
  if (document.body.dataset.refreshUrl) history.replaceState(null, "", document.body.dataset.refreshUrl);
  const pollUrl = document.querySelector("[data-poll-url]")?.dataset.pollUrl;
  if (pollUrl) schedulePoll(pollUrl);
});
