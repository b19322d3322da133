// Says so when an htmx request fails, and keeps parts that update themselves out of the user's way.
"use strict";
(() => {
  const notice = document.getElementById("ea-failure");

  function report(event, text) {
    // The inbox reports on the card itself.
    if (!event.target.closest("#desk") && notice.textContent !== text) notice.textContent = text;
  }

  document.addEventListener("htmx:sendError", (event) => report(event, notice.dataset.network));
  document.addEventListener("htmx:responseError", (event) => report(event, notice.dataset.error));
  document.addEventListener("htmx:beforeSwap", ({ detail }) => {
    if (!detail.isError) notice.textContent = "";
  });

  const rowsOf = (part) => [...part.querySelectorAll("tbody tr, li")];
  const topOf = (row) => row.getBoundingClientRect().top;
  const isInView = (row) => topOf(row) >= 0 && topOf(row) < innerHeight;
  let kept = null;

  document.addEventListener("htmx:beforeSwap", ({ detail }) => {
    const { target } = detail;
    kept = null;
    if (!target.matches("[data-live]")) return;
    // A button that is replaced while it is held down gets no click. The next poll catches up.
    if (target.querySelector("a:active, button:active")) detail.shouldSwap = false;
    const rows = rowsOf(target);
    const shown = scrollY ? rows.filter(isInView) : [];
    const row = shown.find((each) => each.matches(":focus-within")) ?? shown[0];
    const address = target.querySelector("a:focus:not([id])")?.href;
    kept = { address, place: rows.indexOf(row), top: row && topOf(row) };
  });

  document.addEventListener("htmx:afterSwap", ({ target }) => {
    if (!kept) return;
    // htmx gives the focus back only to elements that have an id.
    [...target.querySelectorAll("a")].find((link) => link.href === kept.address)?.focus({ preventScroll: true });
    // The browser cannot keep a row in place that has been replaced.
    const row = rowsOf(target)[kept.place];
    if (row) scrollBy(0, topOf(row) - kept.top);
  });
})();
