// Sending verdicts, showing their answers, and loading the cards that have changed meanwhile.
"use strict";
(() => {
  const { desk, items, current, say, warn, isHeld, hold, settle, focusItem, moveOn } = deskScreen;
  // How often to ask for changed cards: while a model works, and otherwise.
  const POLL_MS = { working: 1000, idle: 4000 };
  // A card that is replaced unasked takes longer to notice than one that has moved.
  const NOTICE_MS = 2000;
  const MOST_WATCHED = 200;

  const requests = new Map();
  let isTokenStale = false;
  let nextPoll = null;

  const isAnswered = (xhr) => xhr.status === 200 && xhr.getResponseHeader("Inbox-Fragment");
  const isCard = (item) => item.matches(".ea-card");
  const requestOf = (item) => [...requests.values()].find((each) => each.place === item);

  // Sending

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
    const { xhr, elt, target, requestConfig } = event.detail;
    if (!desk.contains(target)) return;
    const place = target.closest(".ea-item") ?? target;
    const isVerdict = requestConfig.verb === "post";
    if (isVerdict && isHeld(place)) return event.preventDefault();
    const asks = isVerdict && requestConfig.formData.get("verdict") === "ask";
    place.querySelector(".ea-failure")?.remove();
    place.setAttribute("aria-busy", "true");
    requests.set(xhr, {
      ...{ xhr, place, isVerdict },
      isReload: elt === place,
      // Asking keeps the texts, since only the next card tells which of them are still needed.
      usesTexts: isCard(place) && ((isVerdict && !asks) || elt.matches("[data-discards]")),
      // A card that is to be reworked stays where it is.
      release: isVerdict && !asks ? hold() : null,
      focused: current(),
      box: place.querySelector(asks ? "[name=comment]" : "[data-typed]"),
    });
    if (asks) settle();
  });

  // Answers

  desk.addEventListener("htmx:beforeOnLoad", (event) => {
    const request = requests.get(event.detail.xhr);
    if (!request) return;
    if (!isAnswered(request.xhr)) event.preventDefault();
    Object.assign(request, { known: new Set(items()), active: document.activeElement });
  });

  document.addEventListener("htmx:afterRequest", ({ detail: { xhr } }) => {
    const request = requests.get(xhr);
    if (!requests.delete(xhr)) return;
    const { place } = request;
    place.removeAttribute("aria-busy");
    if (request.usesTexts && isAnswered(xhr)) deskTexts.forget(place);
    settle();
    request.release?.();
    if (!isAnswered(xhr)) {
      const line = showFailure(place, xhr.status);
      if (xhr.status === 404) delete place.dataset.digest;
      return request.isReload || line.scrollIntoView({ block: "nearest" });
    }
    if (place.isConnected) return;
    const fresh = arrivals(request.known);
    if (place.id === "desk-more") showMore(request, fresh);
    else if (fresh.length) showItems(request, fresh);
    pollIn(pollDelay());
  });

  function showFailure(place, status) {
    const { sayNetwork, sayMissing, saySession, sayError } = desk.dataset;
    if (![200, 401, 403].includes(status)) return warn(place, { 0: sayNetwork, 404: sayMissing }[status] ?? sayError);
    isTokenStale = true;
    return warn(place, saySession, " ", document.getElementById("desk-login").content.cloneNode(true));
  }

  /** The items that an answer has added. A run that has a card on the page gets no second one. */
  function arrivals(known) {
    const taken = items().filter((item) => known.has(item) && "digest" in item.dataset);
    const fresh = items().filter((item) => !known.has(item));
    for (const item of fresh) {
      if ("digest" in item.dataset && taken.some((each) => each.id === item.id)) item.remove();
      else if (isCard(item)) deskTexts.restore(item);
    }
    return fresh.filter((item) => item.isConnected);
  }

  function showCount(next) {
    const counter = document.getElementById("desk-count");
    if (!counter) return;
    counter.dataset.count = Math.max(0, next(Number(counter.dataset.count)));
    counter.textContent = Number(counter.dataset.count).toLocaleString(document.documentElement.lang || undefined);
  }

  function showMore(request, [first]) {
    const foot = document.getElementById("desk-more");
    showCount(() => Number(foot.dataset.total));
    // Someone who has gone elsewhere meanwhile stays there.
    if (current() && (current() !== request.focused || deskKeys.isTyping)) return;
    if (first) return focusItem(first);
    foot.scrollIntoView({ block: "nearest" });
    if (!current()) foot.focus();
    document.getElementById("desk-status").append(` ${desk.dataset.sayEnd}`);
  }

  function showItems(request, fresh) {
    const { place, active, isVerdict } = request;
    const [item, following] = fresh;
    const isRefused = item.hasAttribute("data-refused");
    const isDecided = isVerdict && isCard(place) && item.matches(".ea-result");
    say(fresh.flatMap((each) => [...each.querySelectorAll("[data-say]")].map((line) => line.textContent)).join(" "));
    showCount((count) => count + fresh.filter(isCard).length - isCard(place));
    if (isVerdict && isCard(place)) deskKeys.lastDecided = isDecided && !isRefused ? item : null;
    if (request.isReload && place.dataset.digest) settle(NOTICE_MS);

    const hadFocus = place.contains(active) || (!request.isReload && !active.closest(".ea-item"));
    if (!hadFocus) return;
    if (request.isReload) item.focus({ preventScroll: true });
    else focusItem(item);
    const box = active.matches("textarea") ? active : request.box;
    if (box && (isRefused || (box === active && deskKeys.isTyping))) return deskTexts.resume(item, box);
    // A refusal stays in focus, so that it is read.
    if (!isDecided || (isRefused && !place.querySelector("[data-closes]"))) return;
    if (following) focusItem(following);
    else moveOn(item, '.ea-card:not([data-digest=""])');
  }

  // Cards that change by themselves

  function reload(item) {
    const url = `${item.dataset.url}&digest=${item.dataset.digest}`;
    htmx.ajax("GET", url, { source: item, target: item, swap: "outerHTML" }).catch(() => {});
  }

  function pollDelay() {
    return desk.querySelector('[data-digest=""]') ? POLL_MS.working : POLL_MS.idle;
  }

  function pollIn(milliseconds) {
    clearTimeout(nextPoll);
    nextPoll = setTimeout(() => poll().catch(() => {}).finally(() => pollIn(pollDelay())), milliseconds);
  }

  async function poll() {
    const watched = [...desk.querySelectorAll("[data-digest]")].slice(-MOST_WATCHED);
    if (document.hidden || !watched.length) return;
    const query = new URLSearchParams(watched.map((item) => ["run", item.dataset.run]));
    const response = await fetch(`${desk.dataset.digests}?${query}`, { headers: { "HX-Request": "true" } });
    if (!response.headers.has("Inbox-Fragment")) {
      const awaited = watched.filter((item) => !item.dataset.digest && !item.querySelector(".ea-failure"));
      return awaited.forEach((item) => showFailure(item, response.status));
    }
    const digests = await response.json();
    for (const item of watched.filter((each) => each.isConnected)) update(item, digests[item.dataset.run]);
  }

  /** `digest` is "" while a model works, and undefined once the run has ended. */
  function update(item, digest) {
    if (requestOf(item) || digest === item.dataset.digest) return;
    // A card that someone else has decided stays, or the others would move under the pointer.
    const isDecided = digest === undefined && item.dataset.digest;
    const isInUse = item.querySelector("[data-typed], textarea[name]:focus");
    if (!isDecided && !isInUse) reload(item);
  }

  pollIn(pollDelay());
})();
