// Draws the charts that charts.py describes, and again when the theme changes.
"use strict";

const PALETTE = ["#3b82f6", "#14b8a6", "#f59e0b", "#a855f7", "#ef4444", "#65a30d", "#ec4899", "#06b6d4", "#b45309", "#6366f1"];
const getPaletteColour = (index) => (index === null ? "#8494a7" : PALETTE[index % PALETTE.length]);
const getThemeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

const CHART_BUILDERS = {
  lines({ dates, lines, percent }) {
    const traces = lines.map(({ name, colour, values, notes, marks = [] }) => ({
      type: "scatter",
      mode: "lines+markers",
      name,
      x: dates,
      y: values,
      text: notes.map((note, index) => (note ? ` (${note})` : "") + (marks[index] ?? "")),
      hovertemplate: `%{y:${percent ? ".1%" : ",d"}}%{text}`,
      cliponaxis: false,
      line: { color: getPaletteColour(colour), width: 1.75 },
      marker: {
        size: notes.map((note) => (note ? 7 : 3)),
        color: notes.map((note) => (note ? getThemeColour("panel") : getPaletteColour(colour))),
        line: { color: getPaletteColour(colour), width: notes.map((note) => (note ? 1.5 : 0)) },
        opacity: 1,
      },
    }));
    const markedPoints = lines.flatMap(({ values, marks = [] }) => marks.flatMap((mark, index) => (mark ? [[dates[index], values[index]]] : [])));
    if (markedPoints.length) {
      traces.push({
        type: "scatter",
        mode: "markers",
        name: "Finding",
        x: markedPoints.map(([date]) => date),
        y: markedPoints.map(([, value]) => value),
        hoverinfo: "skip", // the line's own tooltip has the text
        cliponaxis: false,
        marker: { symbol: "diamond-open", size: 13, color: getThemeColour("error"), line: { width: 2 } },
      });
    }
    const axis = { fixedrange: true, automargin: true, gridcolor: getThemeColour("border"), linecolor: getThemeColour("border"), zeroline: false };
    const ticks = dates.length < 8 && { tickvals: dates, tickformat: "%-d %b %Y" }; // otherwise Plotly adds hourly ticks
    const layout = {
      hovermode: "x unified",
      showlegend: true,
      legend: { orientation: "h", x: 0, y: 1.03, yanchor: "bottom", font: { size: 11 } },
      xaxis: { ...axis, type: "date", showgrid: false, hoverformat: "%a %-d %b %Y", ...ticks },
      yaxis: { ...axis, rangemode: "tozero", tickformat: percent ? ".1~%" : ",~f", ticklabelstandoff: 6 },
    };
    return [traces, layout];
  },

  sankey({ nodes, links }) {
    const trace = {
      type: "sankey",
      arrangement: "fixed",
      valueformat: ",d",
      valuesuffix: " users",
      textfont: { color: getThemeColour("text"), shadow: "none" },
      node: {
        align: "left",
        label: nodes.map(({ name, users }) => `${name}  ${users.toLocaleString("en")}`),
        color: nodes.map(({ colour }) => getPaletteColour(colour)),
        hoverinfo: "none",
        line: { width: 0 },
        thickness: 10,
        pad: 16,
      },
      link: {
        source: links.map(([source]) => source),
        target: links.map(([, target]) => target),
        value: links.map(([, , users]) => users),
        color: links.map(([, target]) => `${getPaletteColour(nodes[target].colour)}38`),
      },
    };
    return [[trace], { margin: { l: 4, r: 4, t: 8, b: 12 } }];
  },
};

function drawCharts() {
  for (const element of document.querySelectorAll(".chart")) {
    const chart = JSON.parse(element.nextElementSibling.textContent);
    const [traces, layout] = CHART_BUILDERS[chart.kind](chart);
    const commonLayout = {
      margin: { l: 4, r: 12, t: 8, b: 4 },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      font: { family: getComputedStyle(element).fontFamily, size: 12, color: getThemeColour("muted") },
      hoverlabel: { bgcolor: getThemeColour("panel"), bordercolor: getThemeColour("control-border"), font: { color: getThemeColour("text") }, namelength: -1 },
    };
    Plotly.react(element, traces, { ...commonLayout, ...layout }, { displayModeBar: false, responsive: true });
  }
}

drawCharts();
addEventListener("themechange", drawCharts);
