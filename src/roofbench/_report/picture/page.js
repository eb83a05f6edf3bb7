// Draws the scene that page.py wrote. Roofs, labels and edge markers follow the view as it changes.
// Users' text reaches Plotly only through `literal`, and the document only as `textContent`.
"use strict";

const scene = JSON.parse(document.getElementById("scene").textContent);
const picture = document.getElementById("picture");
const hover = document.getElementById("hover");

const FONT = "system-ui, sans-serif";

const log = Math.log10;
/** Escapes text, in which Plotly would read tags, entities, %{templates} and $formulas$. */
const literal = (words) => words.replace(/[&<>%$]/g, (letter) => `&#${letter.charCodeAt(0)};`);

// Traces

const ridgePlaces = scene.ridges.map((ridge) => [log(ridge.intensity), log(ridge.rate)]);

/** Views hold logarithms. A roof runs well past the view, so that it is there while the view is dragged. */
function roofEnds(roof, view, beyond = 0) {
  const corner = log(roof.corner), rate = log(roof.rate);
  const reach = beyond * (view.right - view.left);
  if (!roof.is_slope) {
    const start = Math.max(corner, view.left - reach), end = view.right + reach;
    return start < end ? [[start, rate], [end, rate]] : [];
  }
  const start = Math.max(view.left, view.bottom - rate) - reach;
  const end = Math.min(corner, Math.min(view.right, view.top - rate) + reach);
  return start < end ? [start, end].map((x) => [x, x + rate]) : [];
}

function markerPlace(marker, view) {
  // Rounding must not push a marker off its edge.
  const inset = 1e-6 * (view.right - view.left);
  if (marker.intensity === 0) return [view.left + inset, view.left + inset + log(marker.rate)];
  return [marker.intensity === null ? view.right - inset : log(marker.intensity), log(marker.rate)];
}

function scatter(places, more) {
  const [x, y] = [0, 1].map((axis) => places.map((place) => place && 10 ** place[axis]));
  return { type: "scatter", mode: "lines", x, y, hoverinfo: "skip", showlegend: false, ...more };
}

function densityTraces({ counts, intensities, rates }) {
  const most = log(counts.flat().reduce((a, b) => Math.max(a, b), 10));
  const decades = Array.from({ length: Math.floor(most) + 1 }, (_, decade) => decade);
  const colorscale = scene.density_colours.map((colour, index, all) => [index / (all.length - 1), colour]);
  return [{
    type: "heatmap", x: intensities, y: rates, z: counts.map((row) => row.map((n) => (n ? log(n) : null))),
    zmin: 0, zmax: most, colorscale, hoverinfo: "none", hoverongaps: false,
    colorbar: {
      title: { text: scene.titles.density, side: "right" }, thickness: 12, outlinewidth: 0,
      tickvals: decades, ticktext: decades.map((decade) => (10 ** decade).toLocaleString("en")),
    },
  }];
}

function roofTraces(view) {
  const line = (roof, style, more) => scatter(roofEnds(roof, view, 2), { line: style, ...more });
  const halos = scene.density ? scene.roofs.map((roof) => line(roof, { color: "white", width: 4.5 })) : [];
  const lines = scene.roofs.map((roof) => line(
    roof,
    { color: roof.colour, width: roof.is_vendor ? 1.5 : 2.2, dash: roof.is_vendor ? "7px,4px" : "solid" },
    { meta: "roof" },
  ));
  const ridges = scatter(ridgePlaces, {
    mode: "markers", marker: { symbol: "line-ns", size: 8, line: { color: scene.ink, width: 2 } },
  });
  return [...halos, ...lines, ridges];
}

function markerStyle(markers, size) {
  return {
    symbol: markers.map((marker) => marker.shape),
    size: markers.map((marker) => (marker.is_hollow ? 0.75 * size : size)),
    color: markers.map((marker) => (marker.is_hollow ? "white" : marker.colour)),
    line: { color: markers.map((marker) => (marker.is_hollow ? marker.colour : "white")), width: 1 },
    opacity: 1,
  };
}

function markerTraces(view) {
  const opacity = scene.is_crowded ? 0.6 : 1;
  const links = scene.links.flatMap(({ left, right, rate }) =>
    [[log(left), log(rate)], [log(right), log(rate)], null]);
  return [
    scatter(links, { line: { color: scene.grey, width: 0.8 }, opacity: opacity ** 2 }),
    scatter(scene.markers.map((marker) => markerPlace(marker, view)), {
      mode: "markers", meta: "samples", hoverinfo: "none", cliponaxis: false,
      marker: { ...markerStyle(scene.markers, scene.is_crowded ? 7 : 10), opacity },
    }),
  ];
}

const legendTraces = scene.legend.map((key) => scatter([null], {
  name: literal(key.words), showlegend: true,
  ...(key.shape
    ? { mode: "markers", marker: markerStyle([key], 10) }
    : { line: { color: key.colour, width: 2.2 } }),
}));
const density = scene.density ? densityTraces(scene.density) : [];
const traces = (view) => [...density, ...roofTraces(view), ...markerTraces(view), ...legendTraces];

// Labels

/** Turns the labels that labels.py placed into annotations. Lengths are pixels from the axes' lower left. */
function labels(view, width, height) {
  // The layout stretches with the axes, and the text grows no more than it does, so that nothing collides.
  const stretch = [width / scene.axes_size[0], height / scene.axes_size[1]];
  const scale = Math.max(Math.min(...stretch, 1.5), 1.2), lineHeight = scene.fonts.small * scale;
  const [xScale, yScale] = [width / (view.right - view.left), height / (view.top - view.bottom)];
  const toPixels = ([x, y]) => [(x - view.left) * xScale, (y - view.bottom) * yScale];
  const isInside = ([x, y]) => x >= 0 && x <= width && y >= 0 && y <= height;
  const annotation = (label, [x, y], font, more) => ({
    text: literal(label.words), x, y, font: { size: font * scale, color: label.colour },
    showarrow: false, bgcolor: "rgba(255,255,255,0.9)", borderpad: 0, borderwidth: 0, ...more,
  });

  // Other views can push labels together. This takes a label's room, unless an earlier label is there.
  const taken = [];
  function reserve(label, [x, y], angle = 0) {
    const spots = [], reach = Math.max(label.width * scale - lineHeight, 0) / 2;
    for (let along = -reach; along <= reach; along += 2) {
      spots.push([x + along * Math.cos(angle), y + along * Math.sin(angle)]);
    }
    // This test is rough at corners, so a label that labels.py could not fit must keep further away.
    const clearance = lineHeight * (label.fits === false ? 1.5 : 1);
    const isNear = ([a, b]) => taken.some(([c, d]) => (a - c) ** 2 + (b - d) ** 2 < clearance ** 2);
    const isFree = !spots.some(isNear);
    if (isFree) taken.push(...spots);
    return isFree;
  }

  /** A roof's label keeps its share of the visible line, and slides along it only to clear another. */
  function roofLabel(label, index) {
    const roof = scene.roofs[index], [start, end] = roofEnds(roof, view);
    const at = (share) => start.map((value, axis) => value + (end[axis] - value) * share);
    if (!start || !isInside(toPixels(at(0.5)))) return [];
    const angle = roof.is_slope ? Math.atan2(yScale, xScale) : 0;
    const length = (xScale * (end[0] - start[0])) / Math.cos(angle);
    const margin = Math.min((label.width * scale) / length, 1) / 2;
    const shift = [-Math.sin(angle), Math.cos(angle)].map((part) => part * label.offset * scale);
    // Flat roofs' labels line up on the right, so they move by the room that the text leaves unused.
    const spare = (label.width * (stretch[0] - scale)) / 2 / length, steps = [0, 0.2, 0.4, 0.6, 0.8, 1];
    const places = (roof.is_slope ? [label.share, ...steps] : [label.share + spare, ...steps.reverse()])
      .map((share) => at(Math.min(Math.max(share, margin), 1 - margin)));
    const centre = (place) => toPixels(place).map((value, axis) => value + shift[axis]);
    const place = places.find((one) => reserve(label, centre(one), angle)) ?? places[0];
    return annotation(label, place, scene.fonts.roof, {
      xanchor: "center", yanchor: "middle", xshift: shift[0], yshift: shift[1],
      textangle: (-angle * 180) / Math.PI,
    });
  }

  /** A point's label keeps its offset, or a mirror image of it. It is hidden if none of them has room. */
  function pointLabel({ label, place }) {
    const point = toPixels(place), size = [label.width * scale, lineHeight];
    // This is the label's centre at a share of 0.5, and its far side or corner at 1.
    const spot = (offset, share) =>
      offset.map((part, axis) => point[axis] + part + share * Math.sign(part) * size[axis]);
    const [dx, dy] = label.offset.map((part, axis) => part * stretch[axis]);
    const offset = isInside(point) && [[dx, dy], [-dx, dy], [dx, -dy], [-dx, -dy]]
      .find((one) => isInside(spot(one, 1)) && reserve(label, spot(one, 0.5)));
    if (!offset) return [];
    const [right, up] = offset;
    const leader = { showarrow: true, arrowhead: 0, arrowwidth: 0.7, arrowcolor: scene.grey, standoff: 5 };
    return annotation(label, place, scene.fonts.small, {
      xanchor: ["right", "center", "left"][Math.sign(right) + 1],
      yanchor: ["top", "middle", "bottom"][Math.sign(up) + 1],
      ...(label.has_leader ? { ...leader, ax: right, ay: -up } : { xshift: right, yshift: up }),
    });
  }

  const named = scene.names.map((name) => markerPlace(scene.markers[name.marker], view));
  const places = [...ridgePlaces, ...named];
  const points = scene.point_labels.map((label, index) => ({ label, place: places[index] }));
  points.sort((one, other) => other.label.fits - one.label.fits);
  const arrows = scene.arrows.map((ends) => {
    const [[ax, ay], [x, y]] = ends.map((number) => markerPlace(scene.markers[number], view));
    return {
      text: "", x, y, ax, ay, axref: "x", ayref: "y", showarrow: true, arrowhead: 2, arrowwidth: 1.2,
      arrowcolor: scene.ink, standoff: 5, startstandoff: 5,
    };
  });
  return [...scene.roof_labels.flatMap(roofLabel), ...points.flatMap(pointLabel), ...arrows];
}

// Hover

function element(tag, text, ...children) {
  const made = Object.assign(document.createElement(tag), { textContent: text });
  made.append(...children);
  return made;
}

function cellFacts([row, column]) {
  const { counts, intensities, rates } = scene.density;
  const prefixes = ["", "k", "M", "G", "T", "P", "E", "Z"], power = Math.floor(log(rates[row]) / 3);
  const span = (edges, index, unit = 1) =>
    edges.slice(index, index + 2).map((edge) => +(edge / unit).toPrecision(3)).join(" to ");
  return [
    ["Samples", counts[row][column].toLocaleString("en")],
    ["Achieved", `${span(rates, row, 1000 ** power)} ${prefixes[power]}${scene.work_unit}/s`],
    ["Intensity", `${span(intensities, column)} ${scene.work_unit}/byte`],
  ];
}

function showHover({ points: [point], event }) {
  const marker = point.data.meta === "samples" && scene.markers[point.pointIndex];
  const name = marker && scene.full_names[marker.name];
  const facts = marker ? marker.facts : cellFacts(point.pointIndex);
  const terms = facts.flatMap(([key, value]) => [element("dt", key), element("dd", value)]);
  hover.replaceChildren(...(name ? [element("b", name)] : []), element("dl", "", ...terms));
  hover.hidden = false;
  // The box goes after the pointer if it fits, and else before. A name that fills the window loses its start.
  const offset = (pointer, size, room) =>
    pointer + 14 + size <= room ? pointer + 14 : Math.min(Math.max(pointer - 14 - size, 0), room - size);
  hover.style.left = `${offset(event.clientX, hover.offsetWidth, document.documentElement.clientWidth)}px`;
  hover.style.top = `${offset(event.clientY, hover.offsetHeight, document.documentElement.clientHeight)}px`;
}

/** A profile's point leads to its source lines and instructions. */
function showListing({ points: [point] }) {
  const name = point.data.meta === "samples" && scene.full_names[scene.markers[point.pointIndex].name];
  const listing = [...document.querySelectorAll(".listing")].find((one) => one.dataset.name === name);
  if (!listing) return;
  hover.hidden = true;
  location.hash = listing.id;
  listing.scrollIntoView();
}

// The plot

const home = Object.fromEntries(Object.entries(scene.view).map(([side, value]) => [side, log(value)]));

function axis(title, range, tickformat) {
  return {
    type: "log", title: { text: title, standoff: 10 }, range, tickformat, gridcolor: "#e4e4e4",
    showline: true, linecolor: scene.ink, ticks: "outside", tickcolor: scene.ink, tick0: 0,
    minorloglabels: "complete", automargin: false,
  };
}

/** Chooses the ticks' spacing, since Plotly's own choice crowds nine labels into a decade. */
function tickStep(low, high, pixels) {
  const room = Math.max(pixels / 90, 2), decades = high - low;
  if (3 * decades > 1.4 * room) return Math.ceil(decades / room / 1.4);
  if (decades > 0.9) return "D2";
  const least = (10 ** high - 10 ** low) / Math.min(room, 6), power = 10 ** Math.floor(log(least));
  return `L${power * [1, 2, 5, 10].find((step) => step * power >= least)}`;
}

function redraw() {
  const [left, right] = picture.layout.xaxis.range, [bottom, top] = picture.layout.yaxis.range;
  const view = { left, right, bottom, top }, all = traces(view);
  const moved = [...all.keys()].slice(density.length);
  const coordinates = { x: moved.map((index) => all[index].x), y: moved.map((index) => all[index].y) };
  hover.hidden = true;
  const { width, height } = picture.querySelector(".nsewdrag").getBoundingClientRect();
  return Plotly.update(picture, coordinates, {
    annotations: labels(view, width, height),
    "xaxis.dtick": tickStep(left, right, width),
    "yaxis.dtick": tickStep(bottom, top, 1.8 * height),
  }, moved);
}

Plotly.newPlot(picture, traces(home), {
  xaxis: axis(scene.titles.x, [home.left, home.right], "~g"),
  yaxis: axis(scene.titles.y, [home.bottom, home.top], "~s"),
  font: { family: FONT, size: 13, color: scene.ink },
  margin: { l: 70, r: 20, t: 34, b: 55 },
  hovermode: "closest",
  showlegend: legendTraces.length > 0,
  legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
}, {
  responsive: true, displaylogo: false, showTips: false, typesetMath: false, doubleClick: "reset",
  modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d", "toImage"]],
  toImageButtonOptions: { filename: "roofline", scale: 2, width: null, height: null },
}).then(() => {
  picture.on("plotly_relayout", redraw);
  picture.on("plotly_hover", showHover);
  picture.on("plotly_click", showListing);
  picture.on("plotly_unhover", () => { hover.hidden = true; });
  return redraw();
});
