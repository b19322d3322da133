// What the approver has in front of them. The server decides everything; the scripts only keep a
// verdict from reaching a card that the approver has not seen.
"use strict";
const deskScreen = (() => {
  const desk = document.getElementById("desk");
  // After cards have moved, a click or keystroke this early was meant for what was there before.
  const SETTLE_MS = 400;
  const LEAST_VISIBLE_PX = 80;

  const holds = new Set();

  const items = () => [...desk.querySelectorAll(".ea-item")];
  const current = () => document.activeElement?.closest(".ea-item");
  const isHeld = (item) => holds.size > 0 || item.hasAttribute("aria-busy");

  function say(text) {
    const line = document.createElement("p");
    line.textContent = text.replace(/\s+/g, " ").trim();
    document.getElementById("desk-status").replaceChildren(line);
  }

  function warn(place, ...content) {
    place.querySelector(".ea-failure")?.remove();
    const line = document.createElement(place.matches("p") ? "span" : "p");
    line.className = "ea-notice ea-bad ea-failure";
    line.setAttribute("role", "alert");
    line.append(...content);
    place[place === desk ? "prepend" : "append"](line);
    return line;
  }

  /** Answers a key that did nothing, until the next key. */
  function hint(text) {
    if (desk.querySelector(".ea-hint")?.textContent === text) return;
    clearHint();
    const line = warn(current() ?? desk, text);
    line.classList.add("ea-hint");
    line.scrollIntoView({ block: "nearest" });
  }

  const clearHint = () => desk.querySelector(".ea-hint")?.remove();

  // Holding verdicts back

  function syncButtons() {
    for (const button of desk.querySelectorAll("[data-verdict]")) {
      const item = button.closest(".ea-item");
      if (button === document.activeElement && isHeld(item)) item.focus({ preventScroll: true });
      button.disabled = isHeld(item);
    }
    desk.toggleAttribute("data-held", holds.size > 0);
  }

  /** Holds all verdicts until the returned function is called. */
  function hold() {
    const token = {};
    holds.add(token);
    syncButtons();
    return () => holds.delete(token) && syncButtons();
  }

  const settle = (milliseconds = SETTLE_MS) => setTimeout(hold(), milliseconds);

  /** Whether all that a verdict decides on is on screen to its end. If not, bring more of it there. */
  function reveal(card) {
    const { top, bottom: end } = card.querySelector(".ea-values").getBoundingClientRect();
    const edit = [...card.querySelectorAll("[data-limit][data-typed]")].at(-1);
    const bottom = edit?.getBoundingClientRect().bottom ?? end;
    const isAbove = bottom - top < innerHeight * 0.7 ? top < 0 : bottom < LEAST_VISIBLE_PX;
    if (isAbove || top > innerHeight) card.scrollIntoView({ block: "start" });
    else if (bottom > innerHeight + 1) scrollDown(card, bottom - innerHeight + LEAST_VISIBLE_PX);
    else return true;
    say(desk.dataset.sayUnseen);
    settle();
    return false;
  }

  function scrollDown(element, pixels) {
    // Some admin themes scroll a pane rather than the window.
    const top = Math.min(pixels, innerHeight * 0.8);
    const start = element.getBoundingClientRect().top;
    for (let pane = element; pane && element.getBoundingClientRect().top === start; pane = pane.parentElement) {
      pane.scrollBy({ top, behavior: "instant" });
    }
  }

  // Moving

  function focusItem(item) {
    const before = item.getBoundingClientRect();
    item.focus({ preventScroll: true });
    item.scrollIntoView({ block: before.height > innerHeight * 0.8 ? "start" : "nearest" });
    if (item.getBoundingClientRect().top !== before.top) settle();
  }

  function focusFirstVisible() {
    const cards = items().filter((item) => item.matches(".ea-card"));
    const card = cards.find((each) => each.getBoundingClientRect().top >= 0) ?? cards.at(-1);
    if (card) focusItem(card);
  }

  function moveOn(item, selector) {
    const all = items();
    const next = all.slice(all.indexOf(item) + 1).find((each) => each.matches(selector));
    if (next) focusItem(next);
    else desk.querySelector("#desk-more:not([aria-busy]) [hx-get]")?.click();
  }

  function moveBack(item) {
    const previous = items()[items().indexOf(item) - 1];
    if (previous) focusItem(previous);
  }

  return {
    ...{ desk, items, current, say, warn, hint, clearHint },
    ...{ isHeld, hold, settle, reveal, focusItem, focusFirstVisible, moveOn, moveBack },
  };
})();
