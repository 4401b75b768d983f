// The browser side of editor.py. It sends the text whenever typing pauses.
const TYPING_PAUSE_MS = 250;
const UNSENT_KEY = "gridstride-unsent-code";
let aceLoaded = null;

// Streamlit calls this whenever the editor's data changes. It returns a cleanup function.
export default function ({ parentElement, data, setStateValue }) {
  const host = parentElement.querySelector(".code-editor") ?? newHost(parentElement);
  host.style.height = `${data.height}px`;
  Object.assign(host, { spec: data, sendState: (value) => setStateValue("edit", value) });
  aceLoaded ??= loadScript(`${data.folder}/ace.js?${data.version}`);
  aceLoaded.then(
    () => update(host),
    () => {
      aceLoaded = null;
      host.textContent = "The editor could not be loaded. Reload the page.";
    },
  );
  return () => host.close?.();
}

function newHost(parent) {
  const host = parent.appendChild(document.createElement("div"));
  host.className = "code-editor";
  return host;
}

function loadScript(src) {
  return new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  });
}

function createEditor(host) {
  ace.config.set("basePath", host.spec.folder);
  const editor = ace.edit(host, {
    mode: "ace/mode/c_cpp",
    fontSize: 13,
    tabSize: 2,
    wrap: true,
    useWorker: false,
    showPrintMargin: false,
    showFoldWidgets: false,
    highlightActiveLine: false,
    enableKeyboardAccessibility: true, // Escape leaves the editor, so that Tab can move on.
    textInputAriaLabel: host.spec.label,
  });
  editor.renderer.setScrollMargin(6, 6);
  let timer = null;
  const send = (extra = {}) => {
    clearTimeout(timer);
    timer = null;
    // The time makes a repeated click or Ctrl+Enter count as a change.
    host.sendState({ text: editor.getValue(), revision: host.revision, time: Date.now(), ...extra });
  };
  const sendIfEdited = () => timer && send();
  const keepUnsentText = () => {
    if (host.spec.text === editor.getValue()) return;
    sessionStorage.setItem(UNSENT_KEY, JSON.stringify([location.href, host.spec.key, editor.getValue()]));
  };
  editor.on("change", () => {
    clearTimeout(timer);
    timer = host.isReplacing ? null : setTimeout(send, TYPING_PAUSE_MS);
  });
  editor.on("blur", sendIfEdited);
  for (const kind of ["click", "gutterclick"]) {
    editor.on(kind, (event) => send({ line: event.getDocumentPosition().row + 1 }));
  }
  editor.commands.addCommand({
    name: "run",
    bindKey: { win: "Ctrl-Enter", mac: "Command-Enter|Ctrl-Enter" },
    exec: () => send({ run: true }),
  });
  addEventListener("pagehide", keepUnsentText);
  host.close = () => {
    sendIfEdited();
    removeEventListener("pagehide", keepUnsentText);
    editor.destroy();
  };
  return editor;
}

function update(host) {
  const isNew = !host.editor;
  const editor = (host.editor ??= createEditor(host));
  const { text, revision, readOnly } = host.spec;
  if (host.revision !== revision) {
    host.revision = revision;
    host.badgeWidth = 0;
    if (editor.getValue() !== text) {
      host.isReplacing = true;
      // A later replacement can be undone with Ctrl+Z.
      if (isNew) editor.session.setValue(text);
      else editor.setValue(text, -1);
      host.isReplacing = false;
    }
  }
  if (isNew && !readOnly) restoreUnsentText(host);
  editor.setReadOnly(readOnly);
  editor.setTheme(isDark(host) ? "ace/theme/github_dark" : "ace/theme/github_light_default");
  // The marks belong to the text that the server analysed, and would be misplaced in a newer one.
  if (editor.getValue() === text) drawMarks(host);
}

// After a reload of the same URL, this puts back what was typed just before it.
function restoreUnsentText(host) {
  const [address, key, text] = JSON.parse(sessionStorage.getItem(UNSENT_KEY) ?? "[]");
  if (key !== host.spec.key) return;
  sessionStorage.removeItem(UNSENT_KEY);
  if (address === location.href && text !== host.editor.getValue()) host.editor.setValue(text, -1);
}

function isDark(host) {
  const [red, green, blue] = getComputedStyle(host.parentElement).color.match(/[\d.]+/g).map(Number);
  return red + green + blue > 3 * 128; // A dark theme has light text.
}

function drawMarks(host) {
  const { editor } = host;
  const { session } = editor;
  const { marks, badges, selectedLine } = host.spec;
  session.setAnnotations(marks.map(({ line, kind, text }) => ({ row: line - 1, type: kind, text })));
  for (const id of host.markerIds ?? []) session.removeMarker(id);
  const highlights = new Set(marks.map(({ line, kind }) => `${line} line-${kind}`));
  if (selectedLine) highlights.add(`${selectedLine} line-selected`);
  host.markerIds = [...highlights].map((highlight) => {
    const [line, className] = highlight.split(" ");
    return session.addMarker(new ace.Range(line - 1, 0, line - 1, Infinity), className, "fullLine");
  });

  // The margin does not shrink while the text is edited, so the code does not jump from side to side.
  const badgeWidth = Math.max(host.badgeWidth ?? 0, ...Object.values(badges).map((badge) => badge.length + 1));
  host.badgeWidth = badgeWidth;
  const numberWidth = () => String(session.getLength()).length;
  session.gutterRenderer = {
    getWidth: (_session, _lastLine, config) => (badgeWidth + numberWidth()) * config.characterWidth,
    getText: (_session, row) => (badges[row + 1] ?? "").padEnd(badgeWidth) + String(row + 1).padStart(numberWidth()),
  };
  editor.renderer.updateFull();
  if (selectedLine && selectedLine !== host.shownLine && !editor.isFocused()) {
    editor.scrollToLine(selectedLine - 1, true, false);
  }
  host.shownLine = selectedLine;
}
