// The browser side of charts.py. It redraws each Plotly chart in place, in the page's theme.
// Charts are drawn one at a time, and those on screen come first.
const pendingCharts = new Set();
// These sizes are in pixels.
const MIN_WIDTH = 100; // A narrower chart is inside a collapsed container.
const PHONE_WIDTH = 500;
const NARROW_WIDTH = 700;
const LEGEND_ROW_HEIGHT = 29;
const TITLE_ROW_HEIGHT = 17;
let isDrawing = false;

// Streamlit calls this whenever the chart's data changes. It returns a cleanup function.
export default function ({ parentElement, data, setStateValue }) {
  const chart = parentElement.querySelector(".chart") ?? newChart(parentElement);
  Object.assign(chart, { spec: data, select: (value) => setStateValue("selected", value) });
  schedule(chart);
  return () => {
    chart.resizeObserver.disconnect();
    pendingCharts.delete(chart);
    window.Plotly?.purge(chart);
  };
}

function newChart(parent) {
  const chart = parent.appendChild(document.createElement("div"));
  chart.className = "chart";
  chart.resizeObserver = new ResizeObserver(() => schedule(chart));
  chart.resizeObserver.observe(chart);
  return chart;
}

// Queues a chart, and works through the queue unless another call is already doing so.
async function schedule(chart) {
  pendingCharts.add(chart);
  if (isDrawing) return;
  isDrawing = true;
  while (pendingCharts.size) {
    await new Promise((resume) => setTimeout(resume));
    const charts = [...pendingCharts];
    const next = charts.find(isOnScreen) ?? charts[0];
    if (pendingCharts.delete(next)) await draw(next).catch((error) => showDrawError(next, error));
  }
  isDrawing = false;
}

function showDrawError(chart, error) {
  console.error(error);
  window.Plotly?.purge(chart);
  chart.drawnSignature = null;
  chart.textContent = "This chart could not be drawn. Reload the page.";
}

function loadScript(src) {
  return new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  });
}

function isOnScreen(chart) {
  const { top, bottom } = chart.getBoundingClientRect();
  return top < innerHeight && bottom > 0;
}

// Draws a chart, unless it is hidden or its figure, width and theme are unchanged.
async function draw(chart) {
  if (!window.Plotly) await loadScript(chart.spec.library);
  const { narrowFigure, selectable } = chart.spec;
  const figure = (chart.clientWidth < NARROW_WIDTH && narrowFigure) || chart.spec.figure;
  if (chart.clientWidth < MIN_WIDTH) return;
  const { data, layout } = JSON.parse(figure);
  // A figure can set a minimum readable width. In a narrower container it scrolls sideways.
  const width = Math.max(chart.clientWidth, layout.meta?.min_width ?? 0);
  if (innerWidth < PHONE_WIDTH) breakSourceLine(layout);
  const style = getComputedStyle(chart);
  const template = { layout: theme(style), data: { heatmap: [{ textfont: { color: style.color } }] } };
  const signature = JSON.stringify([width, template]) + figure;
  if (signature === chart.drawnSignature) return;
  const isNew = !chart.drawnSignature;
  if (isNew) chart.replaceChildren();
  chart.drawnSignature = signature;

  for (const trace of data) if (width < trace.meta?.width_for_text) delete trace.texttemplate;
  // The user's zoom and selection last for as long as `uirevision` stays the same.
  const fullLayout = { ...layout, template, width, uirevision: figure };
  if (matchMedia("(any-pointer: coarse)").matches) fullLayout.dragmode = false; // Let swipes scroll.
  if (width < PHONE_WIDTH) fullLayout.legend = { ...layout.legend, maxheight: 400 };
  await Plotly.react(chart, data, fullLayout, { displayModeBar: false });
  // If the legend wraps, make the chart taller so that the plot area does not shrink.
  const extraHeight = (chart.querySelector(".legend .bg")?.getBBox().height ?? 0) - LEGEND_ROW_HEIGHT;
  if (extraHeight > 10 && width < PHONE_WIDTH) {
    await Plotly.relayout(chart, { height: layout.height + extraHeight, "margin.t": layout.margin.t + extraHeight });
  }
  if (isNew && selectable) {
    chart.on("plotly_selected", (event) => chart.select(event?.points[0]?.customdata?.[0] ?? null));
    chart.on("plotly_deselect", () => chart.select(null));
  }
}

// Wraps the part of the x axis title that says where the numbers came from, so it is not cut off.
function breakSourceLine(layout) {
  const { title } = layout.xaxis;
  const broken = title?.text?.replace(/(<span.*?), /, "$1,<br>");
  if (broken === title?.text) return;
  title.text = broken;
  layout.height += TITLE_ROW_HEIGHT;
  layout.margin.b += TITLE_ROW_HEIGHT;
}

// Returns a Plotly layout template with the page's font and colours.
function theme(style) {
  const textColor = (opacity) => `rgba(${style.color.match(/[\d.]+/g).slice(0, 3)}, ${opacity})`;
  const family = style.fontFamily;
  const background = style.getPropertyValue("--st-background-color");
  const lines = { gridcolor: textColor(0.1), zerolinecolor: textColor(0.1), tickcolor: textColor(0.2) };
  const axis = { ...lines, title: { font: { size: 14 } } };
  return {
    font: { family, size: 12, color: textColor(0.75) },
    paper_bgcolor: "rgba(0, 0, 0, 0)",
    plot_bgcolor: "rgba(0, 0, 0, 0)",
    margin: { pad: 8 },
    legend: { font: { color: textColor(1) } },
    hoverlabel: { bgcolor: background, bordercolor: textColor(0.2), font: { family, color: textColor(1) } },
    xaxis: { ...axis, showgrid: false },
    yaxis: axis,
  };
}
