// The inbox by keyboard, and the clicks that must not count.
"use strict";
const deskKeys = (() => {
  const { desk, current, hint, clearHint, isHeld, settle, reveal } = deskScreen;
  const help = document.getElementById("desk-help");
  const helpButton = document.getElementById("desk-help-button");
  const keysSwitch = document.getElementById("desk-keys");
  const KEYS_OFF = "approvals.shortcutsOff";
  const SHORTCUTS = ["j", "k", "a", "d", "e", "c", "s", "u", "?"];

  const state = {
    // Letters are text from entering a box, or from a letter that is no shortcut, until Esc,
    // Ctrl+Enter, Tab or a click. This holds wherever the focus has gone meanwhile.
    isTyping: false,
    // The line of the approver's last verdict.
    lastDecided: null,
  };

  function press(item, key) {
    const control = item.querySelector(`[data-key="${key}"]`);
    if (!control) {
      // What follows was meant for the box that did not open.
      state.isTyping = key === "e" || key === "c";
      hint(desk.dataset.sayUnavailable);
    } else if (control.matches("details")) {
      control.open = true;
      control.querySelector("textarea").focus();
    } else if (key === "s" || (!isHeld(item) && reveal(item))) control.click();
  }

  function undo(item) {
    const line = item?.matches(".ea-result") ? item : state.lastDecided;
    const button = line?.isConnected && line.querySelector('[data-key="u"]');
    if (isHeld(line ?? desk)) return;
    if (!button) return hint(desk.dataset.sayNoUndo);
    line.focus();
    button.click();
  }

  function keyInBox(event) {
    const submits = event.key === "Enter" && (event.ctrlKey || event.metaKey);
    if (event.key === "Escape") current()?.focus({ preventScroll: true });
    if (!submits) return;
    event.preventDefault();
    if (event.repeat) return;
    const button = event.target.closest("details")?.querySelector("button:enabled");
    state.isTyping = !button;
    button?.click();
  }

  function shortcut(key, item) {
    if (key === "?") help.showModal();
    else if (key === "u") undo(item);
    else if (!item) deskScreen.focusFirstVisible();
    else if (key === "j") deskScreen.moveOn(item, ".ea-item");
    else if (key === "k") deskScreen.moveBack(item);
    else press(item, key);
  }

  document.addEventListener("keydown", (event) => {
    const { target } = event;
    if (event.isComposing || help.open || !event.key) return;
    if (event.repeat && target.matches("[data-verdict]") && event.key === "Enter") return event.preventDefault();
    const isPlain = !(event.ctrlKey || event.metaKey || event.altKey);
    const isText = isPlain && (event.key.length === 1 || event.key === "Backspace");
    if (event.key === "Escape" || event.key === "Tab") {
      state.isTyping = false;
      clearHint();
    }
    if (target.matches("#desk textarea")) {
      state.isTyping ||= isText;
      return keyInBox(event);
    }
    const isInInput = target.matches("input, select, textarea") || target.isContentEditable;
    // The space bar scrolls and presses buttons.
    if (isInInput || !keysSwitch.checked || !isText || (event.key === " " && !state.isTyping)) return;
    event.preventDefault();
    const key = event.key.toLowerCase();
    state.isTyping ||= !SHORTCUTS.includes(key);
    if (state.isTyping) return hint(desk.dataset.sayTyping);
    if (event.repeat && key !== "j" && key !== "k") return;
    clearHint();
    shortcut(key, current());
  });

  desk.addEventListener("focusin", ({ target }) => (state.isTyping ||= target.matches("textarea")));
  document.addEventListener("pointerdown", () => (state.isTyping = false));

  desk.addEventListener(
    "click",
    (event) => {
      const isSecondClick = event.detail > 1 && event.target.closest("[data-verdict]");
      // Approve sends the edited text, so that text must stay in sight.
      const hidesText = event.target.closest("details[open] > summary")?.parentElement.querySelector("[data-limit][data-typed]");
      const source = event.target.closest('[data-key="s"]')?.closest(".ea-card").querySelector(".ea-source");
      const closesSource = source?.hasChildNodes();
      if (closesSource) {
        source.replaceChildren();
        settle();
      }
      if (isSecondClick || hidesText || closesSource) {
        event.preventDefault();
        event.stopPropagation();
      }
    },
    true,
  );

  helpButton?.removeAttribute("hidden");
  helpButton?.addEventListener("click", () => help.showModal());
  keysSwitch.checked = !localStorage.getItem(KEYS_OFF);
  keysSwitch.addEventListener("change", () => localStorage.setItem(KEYS_OFF, keysSwitch.checked ? "" : "1"));

  return state;
})();
