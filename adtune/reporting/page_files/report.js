"use strict";

// Numbers sort before text, and cells without a value stay last in both directions.
function compareCells(a, b, direction) {
  const [x, y] = [a.dataset.order, b.dataset.order];
  if (x !== undefined && y !== undefined) return direction * (x - y);
  if (x !== undefined || y !== undefined) return x === undefined ? 1 : -1;
  if (!a.textContent || !b.textContent) return b.textContent.length - a.textContent.length;
  return direction * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
}

for (const heading of document.querySelectorAll("table.sortable th")) {
  heading.addEventListener("click", () => {
    const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    const body = heading.closest("table").tBodies[0];
    const column = heading.cellIndex;
    body.append(...[...body.rows].sort((a, b) => compareCells(a.cells[column], b.cells[column], direction)));
  });
}

for (const button of document.querySelectorAll("button.export")) {
  button.addEventListener("click", () => {
    const svg = new XMLSerializer().serializeToString(button.closest("figure").querySelector("svg"));
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([svg], { type: "image/svg+xml" }));
    link.download = button.dataset.file;
    link.click();
  });
}
