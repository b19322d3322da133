// The inbox by keyboard. The server decides everything; this only keeps a verdict from
// reaching a card that the approver has not had in front of them.
"use strict";
(() => {
  const desk = document.getElementById("desk");
  const help = document.getElementById("desk-help");
  const helpButton = document.getElementById("desk-help-button");
  const keysSwitch = document.getElementById("desk-keys");
  // After cards have moved, a click or keystroke this early was meant for what was there before.
  const SETTLE_MS = 400;
  const LEAST_VISIBLE_PX = 80;
  const KEYS_OFF = "approvals.shortcutsOff";

  const requests = new Map();
  let settling = null;
  let lastDecided = null;
  let isTokenStale = false;

  const items = () => [...desk.querySelectorAll(".ea-item")];
  const current = () => document.activeElement?.closest(".ea-item");
  const isHeld = () => settling !== null || [...requests.values()].some((each) => each.isVerdict);

  function say(text) {
    const line = document.createElement("p");
    line.textContent = text.replace(/\s+/g, " ").trim();
    document.getElementById("desk-status").replaceChildren(line);
  }

  function warn(place, text) {
    place.querySelector(".ea-failure")?.remove();
    const line = document.createElement(place.matches("p") ? "span" : "p");
    line.className = "ea-notice ea-bad ea-failure";
    line.setAttribute("role", "alert");
    line.textContent = text;
    place.append(line);
    line.scrollIntoView({ block: "nearest" });
  }

  // Holding verdicts back

  function syncButtons() {
    const held = isHeld();
    if (held && document.activeElement?.matches("[data-verdict]")) current().focus({ preventScroll: true });
    for (const button of desk.querySelectorAll("[data-verdict]")) button.disabled = held;
    desk.toggleAttribute("data-held", held);
  }

  function settle() {
    clearTimeout(settling);
    settling = setTimeout(() => {
      settling = null;
      syncButtons();
    }, SETTLE_MS);
    syncButtons();
  }

  /** Whether the card's values are on screen to their end. If not, bring more of them there. */
  function reveal(card) {
    const { top, bottom, height } = card.querySelector(".ea-values").getBoundingClientRect();
    const isAbove = height < innerHeight * 0.7 ? top < 0 : bottom < LEAST_VISIBLE_PX;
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
    else if (![...requests.values()].some((each) => each.isMore)) desk.querySelector("#desk-more [hx-get]")?.click();
  }

  function moveBack(item) {
    const all = items();
    const previous = item ? all[all.indexOf(item) - 1] : null;
    if (previous) focusItem(previous);
  }

  // Keys

  function press(item, key) {
    const control = item.querySelector(`[data-key="${key}"]`);
    if (!control) return say(desk.dataset.sayUnavailable);
    if (control.matches("details")) {
      control.open = true;
      control.querySelector("textarea").focus();
    } else if (key === "s" || (!isHeld() && reveal(item))) control.click();
  }

  function undo(item) {
    const line = item?.matches(".ea-result") ? item : document.getElementById(lastDecided);
    const button = line?.querySelector('[data-key="u"]');
    if (isHeld()) return;
    if (!button) return say(desk.dataset.sayNoUndo);
    line.focus();
    button.click();
  }

  function typeKey(event) {
    if (event.key === "Escape") current()?.focus({ preventScroll: true });
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    if (!event.repeat) event.target.closest("details")?.querySelector("button").click();
  }

  document.addEventListener("keydown", (event) => {
    const { target } = event;
    if (event.isComposing || help.open) return;
    if (event.repeat && target.matches("[data-verdict]") && event.key === "Enter") return event.preventDefault();
    if (target.matches("#desk textarea")) return typeKey(event);
    const isTyping = target.matches("input, select, textarea") || target.isContentEditable;
    if (isTyping || !keysSwitch.checked || event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.key.toLowerCase();
    if (!["j", "k", "a", "d", "e", "c", "s", "u", "?"].includes(key)) return;
    event.preventDefault();
    if (event.repeat && key !== "j" && key !== "k") return;
    const item = current();
    if (key === "?") help.showModal();
    else if (key === "u") undo(item);
    else if (!item) focusFirstVisible();
    else if (key === "j") moveOn(item, ".ea-item");
    else if (key === "k") moveBack(item);
    else press(item, key);
  });

  // Clicks and typing

  desk.addEventListener(
    "click",
    (event) => {
      const isSecondClick = event.detail > 1 && event.target.closest("[data-verdict]");
      // Approve sends the edited text, so that text must stay in sight.
      const hidesEdit = event.target.closest("details[data-edited][open] > summary");
      const source = event.target.closest('[data-key="s"]')?.closest(".ea-card").querySelector(".ea-source");
      const closesSource = source?.hasChildNodes();
      if (closesSource) {
        source.replaceChildren();
        settle();
      }
      if (isSecondClick || hidesEdit || closesSource) {
        event.preventDefault();
        event.stopPropagation();
      }
    },
    true,
  );

  function countCharacters(box) {
    if (!box.matches("textarea[data-limit]")) return;
    const length = [...box.value.trim()].length;
    const limit = Number(box.dataset.limit);
    const counter = document.getElementById(box.getAttribute("aria-describedby"));
    counter.textContent = limit ? `${length} / ${limit}` : length;
    counter.classList.toggle("ea-over", limit > 0 && length > limit);
  }

  desk.addEventListener("focusin", (event) => countCharacters(event.target));
  desk.addEventListener("input", ({ target }) => {
    countCharacters(target);
    if (target.matches("[data-limit]")) target.closest("details").toggleAttribute("data-edited", true);
  });

  // Requests

  document.addEventListener("htmx:confirm", (event) => {
    if (!isTokenStale || event.detail.verb !== "post") return;
    // Signing in again has replaced the CSRF token that the forms hold.
    event.preventDefault();
    isTokenStale = false;
    renewTokens().finally(() => event.detail.issueRequest(true));
  });

  async function renewTokens() {
    const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
    const token = page.querySelector("[name=csrfmiddlewaretoken]")?.value;
    for (const input of token ? document.querySelectorAll("[name=csrfmiddlewaretoken]") : []) input.value = token;
  }

  document.addEventListener("htmx:beforeRequest", (event) => {
    const { xhr, target, requestConfig } = event.detail;
    const isVerdict = requestConfig.verb === "post";
    if (!desk.contains(target)) return;
    if (isVerdict && isHeld()) return event.preventDefault();
    const place = target.closest(".ea-item") ?? target;
    place.querySelector(".ea-failure")?.remove();
    place.setAttribute("aria-busy", "true");
    requests.set(xhr, {
      id: place.id,
      isVerdict,
      isMore: place.id === "desk-more",
      wasCard: place.matches(".ea-card"),
      closes: Boolean(place.querySelector("[data-closes]")),
      known: new Set(items()),
      focused: current(),
    });
    syncButtons();
  });

  const isAnswered = (xhr) => xhr.status === 200 && xhr.getResponseHeader("Inbox-Fragment");

  document.addEventListener("htmx:beforeSwap", ({ detail }) => {
    if (requests.has(detail.xhr) && !isAnswered(detail.xhr)) detail.shouldSwap = false;
  });

  document.addEventListener("htmx:afterRequest", ({ detail: { xhr } }) => {
    const request = requests.get(xhr);
    if (!requests.delete(xhr)) return;
    const place = document.getElementById(request.id);
    place.removeAttribute("aria-busy");
    settle();
    if (!isAnswered(xhr)) warn(place, failure(xhr.status));
    else if (request.isMore) showMore(request, place);
    else showItem(request, place);
  });

  function failure(status) {
    const { sayNetwork, sayMissing, saySession, sayError } = desk.dataset;
    if (status === 0) return sayNetwork;
    if (status === 404) return sayMissing;
    if (![200, 401, 403].includes(status)) return sayError;
    isTokenStale = true;
    return saySession;
  }

  function showCount(next) {
    const counter = document.getElementById("desk-count");
    if (!counter) return;
    counter.dataset.count = Math.max(0, next(Number(counter.dataset.count)));
    counter.textContent = Number(counter.dataset.count).toLocaleString(document.documentElement.lang || undefined);
  }

  function showMore(request, foot) {
    showCount(() => Number(foot.dataset.total));
    const first = items().find((item) => !request.known.has(item));
    // Someone who has gone elsewhere meanwhile stays there.
    if (current() && current() !== request.focused) return;
    if (first) return focusItem(first);
    foot.scrollIntoView({ block: "nearest" });
    if (!current()) foot.focus();
    document.getElementById("desk-status").append(` ${desk.dataset.sayEnd}`);
  }

  function showItem(request, item) {
    if (request.known.has(item)) return;
    say([...item.querySelectorAll("[data-say]")].map((each) => each.textContent).join(" "));
    const isDecided = request.wasCard && item.matches(".ea-result");
    if (isDecided) showCount((count) => count - 1);
    const isRefused = item.hasAttribute("data-refused");
    if (request.wasCard && request.isVerdict) lastDecided = isDecided && !isRefused ? item.id : null;
    if (current() && current() !== item) return;
    focusItem(item);
    item.querySelectorAll("details[open] textarea").forEach(countCharacters);
    // A refusal stays in focus, so that it is read.
    if (isDecided && (!isRefused || request.closes)) moveOn(item, ".ea-card");
  }

  // Help

  helpButton?.removeAttribute("hidden");
  helpButton?.addEventListener("click", () => help.showModal());
  keysSwitch.checked = !localStorage.getItem(KEYS_OFF);
  keysSwitch.addEventListener("change", () => localStorage.setItem(KEYS_OFF, keysSwitch.checked ? "" : "1"));
})();
