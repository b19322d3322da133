// What the approver types into a card. It outlives the card and the page, and goes back into a
// text box only on the card that it was typed for.
"use strict";
const deskTexts = (() => {
  const { desk, items } = deskScreen;

  const key = (item) => `approvals.texts.${desk.dataset.user}.${item.dataset.run}`;
  const boxes = (item) => [...item.querySelectorAll("textarea")];
  const boxNamed = (item, name) => boxes(item).find((box) => name && box.name === name);

  function countCharacters(box) {
    if (!box.matches("textarea[data-limit]")) return;
    const length = [...box.value.trim()].length;
    const limit = Number(box.dataset.limit);
    const counter = document.getElementById(box.getAttribute("aria-describedby"));
    counter.textContent = limit ? `${length} / ${limit}` : length;
    counter.classList.toggle("ea-over", limit > 0 && length > limit);
  }

  function fill(box, text) {
    box.value = text;
    box.toggleAttribute("data-typed", true);
    box.closest("details").open = true;
    countCharacters(box);
  }

  /** Shows text that has no input left, in a box that is never sent. */
  function leave(item, text) {
    const shown = boxes(item).find((box) => !box.name && box.value.trim() === text.trim());
    if (shown) return shown;
    item.append(document.getElementById("desk-leftover").content.cloneNode(true));
    return Object.assign(boxes(item).at(-1), { value: text });
  }

  function remember(item) {
    const texts = [...item.querySelectorAll("[data-typed]")].map((box) => [box.name, box.value]);
    sessionStorage.setItem(key(item), JSON.stringify({ digest: item.dataset.digest, texts }));
  }

  const forget = (item) => sessionStorage.removeItem(key(item));

  function restore(item) {
    // The server has handed the text back itself.
    if (item.querySelector("[data-typed]")) return remember(item);
    const { digest, texts = [] } = JSON.parse(sessionStorage.getItem(key(item))) ?? {};
    // A comment that a newer card quotes has been stored. It must never come back as unsaved.
    const notes = digest === item.dataset.digest ? [] : [...item.querySelectorAll(".ea-note .ea-text")];
    const isStored = ([name, text]) => name === "comment" && notes.some((note) => note.textContent === text.trim());
    const unsaved = texts.filter((each) => !isStored(each));
    if (unsaved.length < texts.length) sessionStorage.setItem(key(item), JSON.stringify({ digest, texts: unsaved }));
    for (const [name, text] of unsaved) {
      const box = digest === item.dataset.digest && boxNamed(item, name);
      if (box) fill(box, text);
      else if (!item.textContent.includes(text.trim())) leave(item, text);
    }
  }

  /** Lets someone whose box has been replaced type on: in its successor, or else in a leftover. */
  function resume(item, old) {
    const successor = boxNamed(item, old.name);
    const isSame = successor?.matches("[data-typed]") || successor?.defaultValue === old.defaultValue;
    const isOpen = isSame && successor.closest("details").open;
    const box = isOpen ? successor : leave(item, old.value);
    if (isOpen && box.value !== old.value) {
      fill(box, old.value);
      remember(item);
    }
    box.focus();
    box.setSelectionRange(old.selectionStart, old.selectionEnd);
  }

  desk.addEventListener("focusin", (event) => countCharacters(event.target));
  desk.addEventListener("input", ({ target }) => {
    if (!target.matches("textarea[name]")) return;
    countCharacters(target);
    target.toggleAttribute("data-typed", true);
    remember(target.closest(".ea-item"));
  });
  items().filter((item) => item.matches(".ea-card")).forEach(restore);

  return { forget, restore, resume };
})();
