// The heading and the table of call sites.
function showHeading() {
  const {calls, recorded, inside, waiting} = data.totals, whole = Math.max(recorded, inside);
  document.title = `${data.title} – Striate trace`;
  byId("title").append(data.title, element("small", {}, data.scope));
  const totals = [
    ["Duration", time(data.duration)], ["Time in calls", percent(inside, whole)], ["Time waiting", percent(waiting, whole)],
    ["Data moved", bytes(data.matrix.reduce((sum, cell) => sum + cell[4], 0))], ["Calls", count(calls)],
  ];
  byId("totals").append(...totals.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value))));
  const notes = data.notes.concat(data.more_notes ? [`There are ${count(data.more_notes)} more notes.`] : []);
  byId("notes").append(...notes.map(note => element("li", {}, note)));
}

function showSites(order, shown) {
  const longest = Math.max(1, ...data.costs.map(cost => cost.time));
  const part = (className, value) => element("i", {className, style: `width: ${100 * value / longest}%`});
  const bar = cost => element("div", {className: "bar"}, part("working", cost.time - cost.waiting), part("waiting", cost.waiting));
  const sortable = (name, field, show) =>
    ({field, show, title: element("button", {onclick: () => showSites(field, shown)}, name)});
  const columns = [
    {title: "Call site", kind: "text site", show: siteCell},
    {title: "", show: bar},
    sortable("Time", "time", cost => time(cost.time)),
    sortable("Waiting", "waiting", cost => time(cost.waiting)),
    sortable("Calls", "calls", cost => count(cost.calls)),
    sortable("Bytes", "bytes", cost => cost.bytes ? bytes(cost.bytes) : "–"),
    sortable("Instructions", "instructions", cost => cost.instructions === null ? "–" : rough(cost.instructions)),
    sortable("Most on a rank", "most", cost => [time(cost.most), " ", element("small", {}, `on ${rankName(cost.slowest)}`)]),
  ].filter(column => column.field !== "instructions" || data.costs.some(cost => cost.instructions !== null));
  fillTable(byId("sites"), columns, [...data.costs].sort((a, b) => b[order] - a[order]).slice(0, shown));
  byId("sites").rows[0].cells[columns.findIndex(column => column.field === order)].setAttribute("aria-sort", "descending");
  const kept = data.costs.length;
  Object.assign(byId("more-sites"), {
    hidden: shown >= kept,
    textContent: kept < data.all_sites ? `Show the worst ${kept} of ${count(data.all_sites)}` : `Show all ${kept}`,
    onclick: () => showSites(order, kept),
  });
}

showHeading();
showSites("time", 12);

