const cell = (...children) => make("td", {}, children);
const words = (...children) => make("td", { class: "words" }, children);

function showTables({ rows, more, links }) {
  const most = Math.max(...rows.map((row) => row.count), 1);
  const body = rows.map(({ components, having, note, count, bytes: size }) => make(
    "tr",
    {},
    words(button(
      { class: "plain tags", "data-click": "listTable", "data-having": having.join(" "), title: "List entities with these components" },
      components.map((name) => make("span", { class: "tag" }, name)),
      make("small", {}, components.length ? note : `no table components ${note}`),
    )),
    cell(amount(count), make("span", { class: "meter" }, make("i", { style: `width: ${(100 * count) / most}%` }))),
    cell(bytes(size)),
  ));
  const linked = links.map(({ name, count, symmetric }) =>
    make("tr", {}, words(make("span", { class: "tag" }, name), make("small", {}, symmetric ? " links, counted from each end" : " links")), cell(amount(count), make("span", { class: "meter", style: "visibility: hidden" })), cell()));
  const headings = [make("th", { class: "words" }, "Components"), make("th", {}, "Count"), make("th", {}, "Size")];
  patch(
    byId("tables-panel"),
    make("table", { class: "listing" }, make("thead", {}, make("tr", {}, headings)), make("tbody", {}, body, linked)),
    more > 0 && hint(`And ${counted(more, "smaller table")}.`),
    !rows.length && hint("This world has no entities."),
  );
}

const componentNames = new Map(); // by key, from every list so far

/** An earlier frame or another world may not know a component of the filter. The server leaves that one out. */
function showEntities({ choices, rows, total, page, page_rows: pageRows }) {
  for (const [key, name] of choices) componentNames.set(key, name);
  const isUnknown = (key) => !choices.some(([known]) => known === key);
  if (view.having.some(isUnknown)) [rows, total, page] = [[], 0, 0];
  const unknown = [...view.having, ...view.lacking].filter(isUnknown).map((key) => [key, componentNames.get(key) ?? "a component"]);
  const filters = [...choices, ...unknown].map(([key, name]) => {
    const state = ["having", "lacking"].find((list) => view[list].includes(key)) ?? "";
    const word = { having: "with ", lacking: "without " }[state];
    return button({ class: `filter ${state}`, "data-click": "filter", "data-key": key }, word, name);
  });
  const last = Math.max(Math.ceil(total / pageRows) - 1, 0);
  const turn = (label, text, to) =>
    button({ "data-click": "turn", "data-page": to, "aria-label": label, "aria-disabled": String(to === page || to < 0 || to > last) }, text);
  const range = total ? `${amount(page * pageRows + 1)} to ${amount(page * pageRows + rows.length)} of ${amount(total)}` : "No entity matches";
  const body = rows.map(({ selected, label, components }) => make(
    "tr",
    { class: selected === view.selected && "chosen" },
    cell(button({ class: "plain link", "data-click": "select", "data-selected": selected }, label)),
    words(make("div", { class: "tags" }, components.map(([name, text]) => make("span", { class: "tag" }, name, text && make("small", {}, text))))),
  ));
  patch(
    byId("entities-panel"),
    make("div", { class: "tags", role: "group", "aria-label": "Filter by component" }, filters),
    make("div", { class: "options" },
      make("span", { class: "buttons" }, turn("First page", "«", 0), turn("Previous page", "‹", page - 1), turn("Next page", "›", page + 1), turn("Last page", "»", last)),
      make("p", { id: "range" }, range),
      hint("Press a component once for with, twice for without.")),
    make("table", { class: "listing" }, make("tbody", {}, body)),
  );
}

actions.filter = ({ dataset: { key } }) => {
  const [having, lacking] = [view.having, view.lacking].map((keys) => keys.filter((other) => other !== key));
  if (view.having.includes(key)) lacking.push(key);
  else if (!view.lacking.includes(key)) having.push(key);
  change({ having, lacking, page: 0 });
};
actions.turn = ({ dataset }) => change({ page: Number(dataset.page) });
actions.listTable = ({ dataset }) => {
  Object.assign(view, { having: dataset.having.split(" ").filter(Boolean), lacking: [], page: 0 });
  openPanel("entities").focus();
};
