// Draws each chart in place, in the page's theme, and those in sight before the others.
const waiting = new Set();
let library, drawing;

export default function ({ parentElement, data, setStateValue }) {
  library ??= new Promise((onload, onerror) => {
    const script = Object.assign(document.createElement("script"), { onload, onerror });
    document.head.append(Object.assign(script, { src: data.library }));
  });
  const chart = parentElement.querySelector(".chart") ?? newChart(parentElement);
  Object.assign(chart, { wanted: data, select: (value) => setStateValue("selected", value) });
  schedule(chart);
  return () => {
    chart.watcher.disconnect();
    waiting.delete(chart);
    window.Plotly?.purge(chart);
  };
}

function newChart(parent) {
  const chart = parent.appendChild(document.createElement("div"));
  chart.className = "chart";
  chart.watcher = new ResizeObserver(() => schedule(chart));
  chart.watcher.observe(chart);
  return chart;
}

function schedule(chart) {
  waiting.add(chart);
  drawing ??= drawWaiting();
}

async function drawWaiting() {
  await library;
  while (waiting.size) {
    await new Promise((resume) => setTimeout(resume));
    const charts = [...waiting];
    const next = charts.find(isInSight) ?? charts[0];
    if (waiting.delete(next)) await draw(next).catch(console.error);
  }
  drawing = null;
}

function isInSight(chart) {
  const { top, bottom } = chart.getBoundingClientRect();
  return top < innerHeight && bottom > 0;
}

async function draw(chart) {
  const { figure, selectable } = chart.wanted;
  const width = chart.clientWidth;
  const template = { layout: theme(getComputedStyle(chart)) };
  // Drawing the same again would lose the user's zoom and selection.
  const shown = JSON.stringify([width, template]) + figure;
  if (!width || shown === chart.shown) return;
  const isNew = !chart.shown;
  chart.shown = shown;
  const { data, layout } = JSON.parse(figure);
  const clicks = selectable && { clickmode: "event+select", dragmode: "pan" };
  const config = { displayModeBar: false };
  await Plotly.react(chart, data, { ...clicks, ...layout, template, width }, config);
  if (isNew && selectable) {
    chart.on("plotly_selected", (event) => chart.select(event?.points[0]?.customdata?.[0] ?? null));
    chart.on("plotly_deselect", () => chart.select(null));
  }
}

function theme(style) {
  const ink = (opacity) => `rgba(${style.color.match(/[\d.]+/g).slice(0, 3)}, ${opacity})`;
  const family = style.fontFamily;
  const ground = style.getPropertyValue("--st-background-color");
  const lines = { gridcolor: ink(0.1), zerolinecolor: ink(0.1), tickcolor: ink(0.2) };
  const axis = { ...lines, title: { font: { size: 14 } } };
  return {
    font: { family, size: 12, color: ink(0.75) },
    paper_bgcolor: "rgba(0, 0, 0, 0)",
    plot_bgcolor: "rgba(0, 0, 0, 0)",
    margin: { pad: 8 },
    legend: { font: { color: ink(1) } },
    hoverlabel: { bgcolor: ground, bordercolor: ink(0.2), font: { family, color: ink(1) } },
    xaxis: { ...axis, showgrid: false },
    yaxis: axis,
  };
}
