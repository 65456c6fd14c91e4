// The data, numbers in words, and elements. Text enters the page only as text nodes.
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const rankCount = data.jobs.reduce((sum, job) => sum + job.size, 0);

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= step;
  return value.toFixed(unit ? (value < 99.95) + (value < 9.995) : 0) + units[unit];
}
const time = value => scaled(value, 1000, [" ns", " µs", " ms", " s"]);
const bytes = value => scaled(value, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
const rough = value => scaled(value, 1000, ["", " k", " M", " G", " T"]);
const count = value => value.toLocaleString("en-US");
const percent = (part, whole) => Math.round(100 * part / Math.max(whole, 1)) + "%";

// A rank of the first job is "3", and of the second "2:3".
function rankName(index) {
  const job = data.jobs.findLastIndex(job => job.first <= index);
  return (job ? `${job + 1}:` : "") + (index - data.jobs[job].first);
}

function groupName(row, group) {
  const first = row * group, last = Math.min(first + group, rankCount) - 1;
  return rankName(first) + (last > first ? `–${rankName(last)}` : "");
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Each column has a title, a function from a row to its content, and perhaps a class.
function fillTable(table, columns, rows) {
  const line = (tag, content) => element("tr", {},
    ...columns.map(column => element(tag, {className: column.kind ?? ""}, ...[content(column)].flat())));
  table.replaceChildren(element("thead", {}, line("th", column => column.title)),
    element("tbody", {}, ...rows.map(row => line("td", column => column.show(row)))));
}

function siteCell(row) {
  const site = data.sites[row.site];
  return [element("b", {}, site.call), " ", element("span", {}, site.place + (site.function ? ` in ${site.function}` : ""))];
}

