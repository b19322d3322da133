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

  let focusedAddress = null;

  document.addEventListener("htmx:beforeSwap", ({ detail }) => {
    const { target } = detail;
    if (!target.matches("[data-live]")) return;
    // A button that is replaced while it is held down gets no click. The next poll catches up.
    if (target.querySelector("a:active, button:active")) detail.shouldSwap = false;
    focusedAddress = target.querySelector("a:focus:not([id])")?.href;
  });

  // htmx gives the focus back only to elements that have an id.
  document.addEventListener("htmx:afterSwap", ({ target }) => {
    [...target.querySelectorAll("a")].find((link) => link.href === focusedAddress)?.focus({ preventScroll: true });
    focusedAddress = null;
  });
})();
