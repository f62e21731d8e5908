// Sorts the rows of `table.sortable` by a click on a heading, and filters the rows of a table by typed text.
"use strict";

const collator = new Intl.Collator(undefined, { numeric: true, sensitivity: "base" });
const isNumeric = (heading) => heading.matches(".numeric, .index");

// Returns the cell's `data-sort`, or else its text. In a numeric column it returns the first number, or null.
function getSortValue(cell, numeric) {
  const text = cell?.dataset.sort ?? cell?.textContent.trim() ?? "";
  if (!numeric) return text || null;
  const number = text.replaceAll(",", "").match(/-?\d+(\.\d+)?(e[-+]?\d+)?/i);
  return number && Number(number[0]);
}

function sortRows(table, heading) {
  const numeric = isNumeric(heading);
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : heading.matches(".numeric");
  for (const cell of heading.parentElement.cells) cell.ariaSort = null;
  heading.ariaSort = descending ? "descending" : "ascending";
  const compareValues = numeric ? (left, right) => left - right : collator.compare;
  const entries = [...table.tBodies[0].rows].map((row) => [getSortValue(row.cells[heading.cellIndex], numeric), row]);
  // Missing values are last in both directions.
  entries.sort(([left], [right]) =>
    left === null || right === null ? (left === null) - (right === null) : compareValues(left, right) * (descending ? -1 : 1),
  );
  table.tBodies[0].replaceChildren(...entries.map(([, row]) => row));
}

for (const table of document.querySelectorAll("table.sortable")) {
  for (const heading of table.tHead.lastElementChild.cells) {
    if (!heading.textContent.trim() || heading.matches("[data-unsorted], :has(.visually-hidden)")) continue;
    const button = Object.assign(document.createElement("button"), { type: "button" });
    button.append(...heading.childNodes);
    heading.append(button);
    heading.addEventListener("click", () => sortRows(table, heading));
  }
}

for (const input of document.querySelectorAll("input[data-filter]")) {
  input.addEventListener("input", () => {
    const searchText = input.value.trim().toLowerCase();
    for (const row of document.getElementById(input.dataset.filter).tBodies[0].rows) {
      row.hidden = !(row.querySelector("th") ?? row).textContent.toLowerCase().includes(searchText);
    }
  });
}
