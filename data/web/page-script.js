// Sorts tables and shows details. Every figure comes from tierline.
"use strict";

document.addEventListener("click", (event) => {
  const heading = event.target.closest("th:has(button)");
  if (!heading) return;
  const body = heading.closest("table").tBodies[0];
  const falls = heading.ariaSort !== "descending";
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = falls ? "descending" : "ascending";
  const cell = (row) => row.cells[heading.cellIndex];
  const order = (a, b) =>
    "value" in a.dataset && "value" in b.dataset
      ? a.dataset.value - b.dataset.value
      : ("value" in a.dataset) - ("value" in b.dataset) || a.textContent.localeCompare(b.textContent);
  body.append(...[...body.rows].sort((a, b) => (falls ? order(cell(b), cell(a)) : order(cell(a), cell(b)))));
});

// A title in SVG comes late with a mouse, and never with a finger.
document.addEventListener("pointerover", (event) => {
  const tip = document.getElementById("tip");
  const title = event.target.querySelector(":scope > title");
  if (title) {
    event.target.dataset.tip = title.textContent;
    title.remove();
  }
  tip.textContent = event.target.dataset.tip ?? "";
  tip.hidden = !tip.textContent;
  tip.style.left = "0";
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 4))}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
});
