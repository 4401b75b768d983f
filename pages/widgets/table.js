// The browser side of table.py. Clicking a heading sorts the rows, and clicking a row opens it.
const ROWS_PER_BATCH = 100; // More rows are added as the user scrolls.
const LONG_TEXT_LENGTH = 24; // A column wraps only if it has a text that is longer than this.
const collator = new Intl.Collator("en", { numeric: true });

// Streamlit calls this whenever the table's data changes. The order and scroll position are kept.
export default function ({ parentElement, data, setTriggerValue }) {
  const frame = parentElement.querySelector(".sortable-table") ?? newFrame(parentElement);
  frame.open = (id) => setTriggerValue("clicked", id);
  const signature = JSON.stringify(data);
  if (signature === frame.signature) return;
  const hasNewOpenRow = data.openId !== frame.data?.openId;
  Object.assign(frame, { data, signature });
  frame.style.maxHeight = `${data.maxHeight}px`;
  draw(frame);
  if (hasNewOpenRow) requestAnimationFrame(() => revealOpenRow(frame));
}

function newFrame(parent) {
  const frame = parent.appendChild(document.createElement("div"));
  frame.className = "sortable-table";
  frame.addEventListener("scroll", () => {
    const isNearEnd = frame.scrollTop + 2 * frame.clientHeight > frame.scrollHeight;
    if (isNearEnd) addRows(frame, ROWS_PER_BATCH);
  });
  return frame;
}

function draw(frame) {
  const { columns, rowIds, openId } = frame.data;
  const { scrollTop } = frame;
  const shownCount = frame.querySelector("tbody")?.rows.length ?? 0;
  const focusable = () => [...frame.querySelectorAll("button, tr[tabindex]")];
  const focusIndex = focusable().indexOf(document.activeElement);
  const table = document.createElement("table");
  const headings = table.createTHead().insertRow();
  const totalLength = ({ texts }) => texts.reduce((sum, text) => sum + text.length, 0);
  const greatestLength = Math.max(...columns.map(totalLength));
  for (const column of columns) {
    const isNumeric = column.numbers.some((number) => number !== null);
    const isLong = column.texts.some((text) => text.length > LONG_TEXT_LENGTH);
    const isWidest = isLong && totalLength(column) === greatestLength; // It gets the spare width.
    column.className = [isNumeric && "numeric", isLong && "long", isWidest && "widest"].filter(Boolean).join(" ");
    headings.append(newHeading(frame, column));
  }
  table.createTBody();
  frame.replaceChildren(table);
  frame.order = sortedRows(frame);
  const openPosition = frame.order.indexOf(rowIds.indexOf(openId));
  addRows(frame, Math.max(shownCount, openPosition + 1 + ROWS_PER_BATCH));
  frame.scrollTop = scrollTop;
  focusable()[focusIndex]?.focus({ preventScroll: true });
}

function newHeading(frame, column) {
  const cell = Object.assign(document.createElement("th"), { scope: "col", className: column.className });
  const direction = frame.sort?.key === column.key ? frame.sort.direction : 0;
  if (direction) cell.ariaSort = direction > 0 ? "ascending" : "descending";
  cell.appendChild(document.createElement("button")).textContent = column.heading;
  cell.addEventListener("click", () => {
    // Clicks cycle through ascending, descending and the original order.
    frame.sort = direction < 0 ? null : { key: column.key, direction: direction ? -1 : 1 };
    frame.scrollTop = 0;
    draw(frame);
  });
  return cell;
}

// Returns the rows' indices in display order. Numbers come first, then texts, then empty cells.
function sortedRows({ data, sort }) {
  const rows = [...(data.columns[0]?.texts.keys() ?? [])];
  const column = data.columns.find(({ key }) => key === sort?.key);
  if (!column) return rows;
  const { numbers } = column;
  const texts = column.texts.map((text) => text.replace(/(\d),(?=\d{3})/g, "$1"));
  const group = (row) => (numbers[row] !== null ? 0 : texts[row] ? 1 : 2);
  const compare = (a, b) => (group(a) ? collator.compare(texts[a], texts[b]) : numbers[a] - numbers[b]);
  return rows.sort((a, b) => group(a) - group(b) || sort.direction * compare(a, b));
}

function addRows(frame, count) {
  const { columns, rowIds, openId } = frame.data;
  const body = frame.querySelector("tbody");
  for (const index of frame.order.slice(body.rows.length, body.rows.length + count)) {
    const row = body.insertRow();
    for (const { texts, className } of columns) {
      Object.assign(row.insertCell(), { className }).append(...withBreakPoints(texts[index]));
    }
    if (!rowIds.length) continue;
    Object.assign(row, { tabIndex: 0, ariaSelected: String(rowIds[index] === openId) });
    row.addEventListener("click", () => frame.open(rowIds[index]));
    row.addEventListener("keydown", ({ key }) => key === "Enter" && row.click());
  }
}

// Lets a long C++ name wrap between its words, instead of in the middle of one.
function withBreakPoints(text) {
  return text.split(/(?<=_|::)(?=[a-z])|(?=<)/i).flatMap((part) => [document.createElement("wbr"), part]).slice(1);
}

// Scrolls the table, but not the page, if the open row is out of sight.
function revealOpenRow(frame) {
  const row = frame.querySelector('[aria-selected="true"]');
  if (!row) return;
  const headingHeight = frame.querySelector("thead").offsetHeight;
  const isAbove = row.offsetTop < frame.scrollTop + headingHeight;
  const isBelow = row.offsetTop + row.offsetHeight > frame.scrollTop + frame.clientHeight;
  if (isAbove || isBelow) frame.scrollTop = row.offsetTop - frame.clientHeight / 2;
}
