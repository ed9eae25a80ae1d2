// A table that sorts by any column and filters by its text.

const textColumn = (heading, key) => ({ heading, value: (row) => row[key], text: true });
const numberColumn = (heading, key, show) => ({ heading, value: (row) => row[key], show });
const timeColumn = (heading, key) => numberColumn(heading, key, time);

/** A column has a `heading`, a `value(row)` to sort by, and may have a `show(value, row)`. */
function sortableTable(label, columns, rows) {
  const page = 15;
  let limit = page;
  let order = rows;
  const body = element("tbody");
  const count = element("span", { class: "hint", role: "status" });
  const search = element("input", {
    type: "search", placeholder: "Search", "aria-label": `Search ${label}`, oninput: draw,
  });
  const more = element("button", { type: "button", onclick: () => { limit *= 4; draw(); } }, "Show more");

  const headings = columns.map((column) => {
    const cell = element("th", { scope: "col", class: column.text ? "text" : "" },
      element("button", { type: "button", onclick: () => sortBy(column, cell) }, column.heading));
    return cell;
  });

  function sortBy(column, cell) {
    const now = cell.getAttribute("aria-sort");
    const ascending = now ? now === "descending" : Boolean(column.text);
    for (const heading of headings) heading.removeAttribute("aria-sort");
    cell.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    const compare = column.text ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
    order = [...rows].sort((a, b) => (ascending ? 1 : -1) * compare(column.value(a), column.value(b)));
    draw();
  }

  function draw() {
    const wanted = search.value.toLowerCase();
    const matching = order.filter((row) =>
      columns.some((column) => column.text && column.value(row).toLowerCase().includes(wanted)));
    replace(body, matching.slice(0, limit).map((row) => element("tr", {}, columns.map((column) =>
      element("td", { class: column.text ? "text name" : "" },
        column.show ? column.show(column.value(row), row) : column.value(row))))));
    count.textContent = `${whole(Math.min(limit, matching.length))} of ${whole(matching.length)} rows`;
    more.hidden = matching.length <= limit;
  }

  draw();
  return [
    rows.length > 1 && element("div", { class: "controls" }, search),
    element("div", { class: "scroll" },
      element("table", { "aria-label": label }, element("thead", {}, element("tr", {}, headings)), body)),
    rows.length > page && element("div", { class: "controls" }, more, count),
  ];
}
