// The matrix, the timeline and the collectives, each on a canvas.
const colour = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const channels = name => [1, 3, 5].map(at => parseInt(colour(name).slice(at, at + 2), 16));
const mix = (colours, weights) =>
  `rgb(${[0, 1, 2].map(channel => colours.reduce((sum, each, at) => sum + each[channel] * weights[at], 0))})`;
const LEFT = 58;

// Clears a canvas, and gives ways to draw on it. `describe` gives the words for a point.
function prepare(id, height, describe) {
  const canvas = byId(id), ratio = window.devicePixelRatio, tip = byId("tip");
  Object.assign(canvas, {width: canvas.clientWidth * ratio, height: height * ratio}).style.height = `${height}px`;
  canvas.onpointerleave = () => tip.hidden = true;
  canvas.onpointermove = event => {
    tip.textContent = describe(event.offsetX, event.offsetY) ?? "";
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${event.clientY + 16}px`;
  };
  const pen = canvas.getContext("2d"), snap = at => Math.round(at * ratio + 1e-6);
  pen.font = `${12 * ratio}px system-ui, sans-serif`;
  pen.textBaseline = "middle";
  return {
    // Edges fall on whole pixels, so that neighbours leave no seam and nothing is too thin to see.
    box(fill, x, y, width, height) {
      pen.fillStyle = fill;
      pen.fillRect(snap(x), snap(y), Math.max(1, snap(x + width) - snap(x)), Math.max(1, snap(y + height) - snap(y)));
    },
    text(words, x, y, textAlign, fillStyle = colour("faint")) {
      Object.assign(pen, {textAlign, fillStyle}).fillText(words, x * ratio, y * ratio);
    },
  };
}

// Round values from 0 to below `end`, at least `least` apart.
function ticks(end, least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  const step = [1, 2, 5, 10].find(factor => factor * power >= least) * power;
  return Array.from({length: Math.ceil(end / step)}, (_, at) => at * step);
}

// Gives the name and the place of some ranks, on an axis where a group of them takes `pitch` pixels.
function rankTicks(group, pitch, room) {
  return ticks(rankCount, room * group / pitch).map(index => [rankName(index), (index + 0.5) / group * pitch]);
}

function timeAxis(draw, duration, width, y) {
  for (const at of ticks(duration * (1 - 20 / width), duration * 90 / width)) {
    const x = LEFT + at / duration * width;
    draw.box(colour("faint"), x, y + 2, 1, 4);
    draw.text(at ? time(at).replace(/\.0+ |(\.\d)0 /, "$1 ") : "0", x, y + 15, "center");
  }
}

const view = {layer: -1, measure: "bytes", series: 0};

function showChoice(id, choices) {
  byId(id).replaceChildren(...choices.map(([value, name, disabled]) => {
    const button = element("button", {disabled, onclick: () => { view[id] = value; showMatrix(); }}, name);
    button.setAttribute("aria-pressed", view[id] === value);
    return button;
  }));
}

function showMatrix() {
  const layers = ["Point to point", "Collectives", "Windows"].map((name, at) => [at, name, !data.matrix.some(cell => cell[0] === at)]);
  showChoice("layer", [[-1, "All"], ...layers]);
  showChoice("measure", [["bytes", "Bytes"], ["messages", "Messages"]]);
  const {group} = data, {measure} = view, side = Math.ceil(rankCount / group), cells = new Map();
  for (const [layer, from, to, messages, bytes] of data.matrix) {
    if (view.layer >= 0 && view.layer !== layer) continue;
    const old = cells.get(from * side + to) ?? {messages: 0, bytes: 0};
    cells.set(from * side + to, {from, to, messages: old.messages + messages, bytes: old.bytes + bytes});
  }
  const sorted = [...cells.values()].filter(cell => cell[measure] > 0).sort((a, b) => b[measure] - a[measure]);
  const [most, least] = [sorted[0], sorted.at(-1)].map(cell => cell?.[measure]), words = measure === "bytes" ? bytes : rough;
  // The scale spans at least a factor of ten, so that nearly equal cells look nearly equal.
  const floor = Math.min(least, most / 10), level = value => Math.log(value / floor) / Math.log(most / floor);
  byId("matrix-lead").textContent = !sorted.length ? "Nothing of this kind was recorded." :
    "Data goes from a row to a column. The colours are logarithmic." + (group > 1 ? ` A cell sums ${group} × ${group} ranks.` : "");
  byId("scale").hidden = !sorted.length;
  byId("scale").querySelectorAll("span").forEach((span, at) => span.textContent = words([floor, most][at]));

  const top = 40, size = Math.min(byId("matrix").clientWidth - LEFT - 14, 110 * side), pitch = size / side, seam = pitch > 12 ? 2 : 0;
  const draw = prepare("matrix", top + size + 8, (x, y) => {
    const [from, to] = [y - top, x - LEFT].map(at => Math.floor(at / pitch)), cell = cells.get(from * side + to);
    if (Math.min(from, to) < 0 || Math.max(from, to) >= side) return;
    return `${groupName(from, group)} → ${groupName(to, group)}\n` + (cell ? `${bytes(cell.bytes)} in ${count(cell.messages)} messages` : "nothing");
  });
  const ramp = ["low", "middle", "high"].map(channels), inks = [colour("ink"), colour("card")];
  draw.box(colour("empty"), LEFT, top, size - seam, size - seam);
  for (const cell of sorted) {
    const at = 2 * level(cell[measure]), [x, y] = [LEFT + cell.to * pitch, top + cell.from * pitch];
    draw.box(mix(ramp, at < 1 ? [1 - at, at, 0] : [0, 2 - at, at - 1]), x, y, pitch - seam, pitch - seam);
    if (pitch >= 60) draw.text(words(cell[measure]), x + pitch / 2 - 1, y + pitch / 2, "center", inks[+(at > 1)]);
  }
  draw.text("to rank", LEFT + size / 2, 8, "center");
  draw.text("from", LEFT - 16, top - 12, "right");
  rankTicks(group, pitch, 34).forEach(([name, at]) => draw.text(name, LEFT + at, top - 12, "center"));
  rankTicks(group, pitch, 34).forEach(([name, at]) => draw.text(name, LEFT - 8, top + Math.max(at, 4), "right"));
  fillTable(byId("pairs"), [
    {title: "Heaviest pairs", kind: "text", show: cell => `${groupName(cell.from, group)} → ${groupName(cell.to, group)}`},
    {title: "Bytes", show: cell => bytes(cell.bytes)},
    {title: "Messages", show: cell => count(cell.messages)},
    {title: "Mean size", show: cell => bytes(cell.bytes / Math.max(cell.messages, 1))},
  ], sorted.slice(0, side > 6 ? 12 : 8));
}

function showTimeline() {
  const {group, rows} = data.timeline, pitch = Math.max(3, Math.min(28, Math.floor(400 / rows.length))), seam = pitch > 8 ? 2 : 0;
  const summary = 110, width = byId("timeline").clientWidth - LEFT - summary - 14, step = width / rows[0].length, top = 6;
  const whole = rows.map(row => row.filter(Boolean)).map(cells =>
    cells.length ? [0, 1].map(kind => cells.reduce((sum, cell) => sum + cell[kind], 0) / cells.length) : null);
  byId("timeline-lead").textContent = group > 1 ? `A row is the mean of ${group} ranks.` : "";
  const draw = prepare("timeline", top + rows.length * pitch + 24, (x, y) => {
    const row = Math.floor((y - top) / pitch), column = Math.floor((x - LEFT) / step), isWhole = column >= rows[0].length;
    const cell = isWhole ? whole[row] : rows[row]?.[column], when = isWhole ? "in all" : `at ${time(data.duration * column * step / width)}`;
    return cell && `Rank ${groupName(row, group)} ${when}\n${percent(cell[0], 100)} in calls, ${percent(cell[1], 100)} waiting`;
  });
  const names = ["outside", "working", "waiting"], colours = names.map(channels), fills = names.map(colour);
  const shares = ([inside, waiting]) => [100 - inside, inside - waiting, waiting].map(share => share / 100);
  rows.forEach((cells, row) => {
    const y = top + row * pitch;
    cells.forEach((cell, column) => cell && draw.box(mix(colours, shares(cell)), LEFT + column * step, y, step, pitch - seam));
    let x = LEFT + width + 14;
    for (const kind of whole[row] ? [2, 1, 0] : []) {
      const length = shares(whole[row])[kind] * summary;
      if (length > 0) draw.box(fills[kind], x, y, length, pitch - seam);
      x += length;
    }
  });
  rankTicks(group, pitch, 18).forEach(([name, at]) => draw.text(name, LEFT - 8, top + at, "right"));
  timeAxis(draw, Math.max(data.duration, 1), width, top + rows.length * pitch);
}

function showCollectives() {
  byId("collectives").hidden = !data.collectives.length;
  if (!data.collectives.length) return;
  fillTable(byId("series"), [
    {title: "Call site", kind: "text site", show: siteCell},
    {title: "Algorithm", kind: "text", show: series => series.algorithm},
    {title: "Times", show: series => count(series.count)},
    {title: "Bytes each", show: series => bytes(series.bytes / series.count)},
    {title: "Arrivals apart", show: series => time(series.spread)},
    {title: "Last to arrive", show: series =>
      [`rank ${rankName(series.latest)} `, element("small", {}, `in ${percent(series.times_last, series.count)}`)]},
  ], data.collectives);
  const lines = byId("series").tBodies[0].rows;
  [...lines].forEach((line, at) => {
    const choose = () => { view.series = at; showCollectives(); byId("series").tBodies[0].rows[at].focus(); };
    Object.assign(line, {tabIndex: 0, onclick: choose, onkeydown: event => event.key === "Enter" && choose()});
  });
  lines[view.series].setAttribute("aria-current", "true");
  showMeeting(data.collectives[view.series]);
}

function showMeeting(series) {
  const visits = Object.values(series.visits), [entries, exits] = [1, 2].map(field => visits.map(visit => visit[field]));
  const start = Math.min(...entries), full = Math.max(...entries), duration = Math.max(Math.max(...exits) - start, 1);
  const pitch = Math.max(1, Math.min(22, Math.floor(300 / visits.length))), seam = pitch > 8 ? 4 : 0, top = 6;
  const width = byId("meeting").clientWidth - LEFT - 14, x = at => LEFT + (at - start) / duration * width;
  byId("meeting-lead").replaceChildren(
    `The worst ${data.sites[series.site].call} (${series.algorithm}, ${count(series.ranks)} ranks), ${time(start)} into the run. ` +
    "A bar goes from a rank's entry to its exit: ", element("span", {className: "key waiting"}, "before"), " and ",
    element("span", {className: "key working"}, "after"), ` rank ${rankName(visits[entries.indexOf(full)][0])} arrived.` +
    (data.group > 1 ? ` Of every ${data.group} ranks, the last to enter is shown.` : ""));
  const draw = prepare("meeting", top + visits.length * pitch + 24, (_, y) => {
    const visit = visits[Math.floor((y - top) / pitch)];
    return visit && `Rank ${rankName(visit[0])}\nentered at ${time(visit[1] - start)}, left at ${time(visit[2] - start)}`;
  });
  const labelled = new Set(ticks(visits.length, 18 / pitch)), fills = ["waiting", "working"].map(colour);
  visits.forEach(([index, entered, left], row) => {
    const y = top + row * pitch;
    if (entered < full) draw.box(fills[0], x(entered), y, x(Math.min(left, full)) - x(entered), pitch - seam);
    if (left >= full) draw.box(fills[1], x(full), y, x(left) - x(full), pitch - seam);
    if (labelled.has(row)) draw.text(rankName(index - index % data.group), LEFT - 8, y + (pitch - seam) / 2, "right");
  });
  timeAxis(draw, duration, width, top + visits.length * pitch);
}

function showCharts() {
  showMatrix();
  showTimeline();
  showCollectives();
}

showCharts();
addEventListener("resize", showCharts);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", showCharts);
