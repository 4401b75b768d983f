// Makes sure that the server has every edit before a button acts or the page is reloaded.
//
// Streamlit sends a field's text only when the field loses the focus. That is too late for a
// reload, and for a click on a button whose file or job was prepared before the edit. A select box
// even discards its text unless Enter is pressed.
if (!window.gridstrideEdits) {
  window.gridstrideEdits = true;
  const UNSENT_TEXT_KEY = "gridstride-unsent";
  // A click on one of these buttons always waits for the server to have every edit.
  const ALWAYS_HELD_BUTTONS = '[data-testid="stDownloadButton"] button, .st-key-after-edits button';
  // A click on any other button, except Cancel, waits only if there is unsent text.
  const OTHER_BUTTONS = '[data-testid="stButton"] button:not([class*="-cancel"] *)';
  const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
  const syncButton = () => document.querySelector(".st-key-sync-button button");
  const isIdle = () => document.querySelector('[data-test-script-state="notRunning"]');
  let mayHaveEdits = false;
  // Clicks the hidden button that page.py draws, and waits for its label to change. However slow
  // the connection is, the server handles that click after everything that was sent before it.
  const waitForServer = async () => {
    await pause(200); // A table sends its edit after a delay.
    while (!isIdle()) await pause(50);
    if (!mayHaveEdits) return;
    mayHaveEdits = false;
    const clickCount = syncButton()?.textContent;
    const isUnanswered = () => {
      const button = syncButton();
      return button ? button.textContent === clickCount && !button.disabled : !isIdle();
    };
    for (let tick = 0; isUnanswered(); tick++) {
      // Repeat the click every 3 seconds, because another rerun can drop it.
      if (tick % 150 === 0 && isIdle()) syncButton().click();
      await pause(20);
    }
  };
  for (const kind of ["input", "keydown", "pointerdown"]) {
    addEventListener(kind, (event) => { mayHaveEdits ||= !event.target.closest?.(ALWAYS_HELD_BUTTONS); }, true);
  }
  const labelOf = (field) => field.getAttribute("aria-label");
  let lastEdited = null; // The field that last received input.
  let hasUnsentText = false;
  let editedSelect = null; // The input of a select box whose text has not been entered yet.
  let pauseTimer = null;

  const selectBoxOf = (element) => element.closest?.('[data-testid="stSelectbox"]');
  const isInDropdown = (element) => element.closest?.('[data-testid="stSelectboxVirtualDropdown"]');
  const pressEnter = (field, modifiers = {}) => {
    const options = { key: "Enter", code: "Enter", bubbles: true, cancelable: true, ...modifiers };
    for (const kind of ["keydown", "keyup"]) field.dispatchEvent(new KeyboardEvent(kind, options));
  };

  // Enters the text of the select box that is being edited. Returns false if it matches no option.
  const enterSelectText = () => {
    const field = editedSelect;
    editedSelect = null;
    if (!field?.isConnected) return true;
    if (!field.value.trim()) {
      selectBoxOf(field).querySelector('[aria-label="Clear value"]')?.click();
      return true;
    }
    const list = document.getElementById(field.getAttribute("aria-controls"));
    if (list && !list.querySelector("[data-item-hl]")) return false;
    pressEnter(field);
    return true;
  };

  // Returns the button under an event, if its click has to wait for the server to have every edit.
  const buttonToHold = (event) => {
    if (!event.isTrusted) return null;
    return event.target.closest?.(hasUnsentText ? `${ALWAYS_HELD_BUTTONS}, ${OTHER_BUTTONS}` : ALWAYS_HELD_BUTTONS);
  };
  // A rerun may replace a button or change its label, so it is known by its key if it has one.
  const identityOf = (button) => {
    const classes = button.closest('[data-testid="stElementContainer"]').classList;
    return [...classes].find((name) => name.startsWith("st-key-")) ?? button.textContent;
  };

  for (const kind of ["pointerdown", "wheel"]) {
    addEventListener(kind, (event) => {
      if (!editedSelect || isInDropdown(event.target)) return;
      if (kind === "pointerdown" && buttonToHold(event)) return; // The click will enter the text.
      if (selectBoxOf(event.target) !== selectBoxOf(editedSelect)) enterSelectText();
    }, true);
  }
  addEventListener("focusout", (event) => {
    // The list of options fakes this event whenever it moves its highlight.
    if (event.isTrusted && event.target === editedSelect) enterSelectText();
  }, true);
  addEventListener("keydown", (event) => {
    if (!event.isTrusted) return;
    if (event.key === "Tab") enterSelectText();
    if (event.key === "Enter" || event.key === "Escape") editedSelect = null;
    if (event.key === "Enter" && event.target.matches("input")) hasUnsentText = false;
  }, true);
  // The field keeps the focus until the click. Otherwise the answer to its edit could move the
  // button from under the pointer before the mouse is released.
  addEventListener("mousedown", (event) => {
    if (hasUnsentText && buttonToHold(event)) event.preventDefault();
  }, true);

  // Hold a click on a button, send the edits, and repeat the click once the server has them.
  addEventListener("click", async (event) => {
    if (editedSelect && isInDropdown(event.target)) {
      editedSelect = null;
      hasUnsentText = false;
    }
    const button = buttonToHold(event);
    if (!button) return;
    event.stopPropagation();
    if (window.gridstrideHoldsClick) return; // Ignore the second click of a double click.
    const select = editedSelect;
    if (!enterSelectText()) {
      editedSelect = select;
      select.setCustomValidity("No option matches this text. Choose one from the list.");
      select.reportValidity();
      select.addEventListener("input", () => select.setCustomValidity(""), { once: true });
      return;
    }
    if (document.activeElement.matches("input, textarea")) document.activeElement.blur();
    const identity = identityOf(button);
    window.gridstrideHoldsClick = true;
    mayHaveEdits ||= hasUnsentText;
    await waitForServer();
    hasUnsentText = false;
    const buttons = [...document.querySelectorAll(`${ALWAYS_HELD_BUTTONS}, ${OTHER_BUTTONS}`)];
    buttons.find((other) => identityOf(other) === identity)?.click();
    window.gridstrideHoldsClick = false;
  }, true);

  // The server saves only what it has been sent, and a browser can be closed with the focus still
  // in a text area. So pasted text is sent at once.
  const sendTextArea = () => {
    const isTextArea = lastEdited?.matches('[data-testid="stTextArea"] textarea');
    if (isTextArea && lastEdited === document.activeElement) pressEnter(lastEdited, { ctrlKey: true });
  };
  addEventListener("input", (event) => {
    lastEdited = event.target;
    if (!lastEdited.matches('textarea, input[type="text"], input[role="combobox"]')) return;
    hasUnsentText = true;
    if (selectBoxOf(lastEdited)) editedSelect = lastEdited;
    clearTimeout(pauseTimer);
    if (event.inputType === "insertFromPaste") pauseTimer = setTimeout(sendTextArea);
  }, true);
  document.addEventListener("visibilitychange", sendTextArea);
  // Store the focused field's unsent text when the page is unloaded.
  addEventListener("pagehide", () => {
    const isPlain = lastEdited?.matches('textarea:not(.ace_text-input), input[type="text"]:not([role="combobox"])');
    if (!isPlain || lastEdited !== document.activeElement) return;
    sessionStorage.setItem(UNSENT_TEXT_KEY, JSON.stringify([location.href, labelOf(lastEdited), lastEdited.value]));
  });

  // After a reload of the same URL, put that text back into its field and send it.
  const [address, label, text] = JSON.parse(sessionStorage.getItem(UNSENT_TEXT_KEY) ?? "[]");
  sessionStorage.removeItem(UNSENT_TEXT_KEY);
  if (address === location.href) (async () => {
    while (!syncButton()) await pause(50);
    const find = () => [...document.querySelectorAll("textarea, input")].find((field) => labelOf(field) === label);
    for (let tries = 0; !find() && tries < 100; tries++) await pause(50);
    const field = find();
    if (!field || field.value === text) return;
    field.focus();
    // Use the native setter. React does not notice a change that is made through its own.
    Object.getOwnPropertyDescriptor(Object.getPrototypeOf(field), "value").set.call(field, text);
    field.dispatchEvent(new Event("input", { bubbles: true }));
    await pause(0);
    field.blur();
  })();
}
