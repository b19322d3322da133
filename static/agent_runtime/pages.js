// Says so when an htmx request fails, which htmx itself does not.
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
})();
