const problems = new Map(); // what was refused and why, by its field
let shownKey = ""; // whose fields are shown. No input or problem outlasts it
const fieldKey = (owner, name) => `${owner}.${name}`;

const entityLink = ({ selected, label, text }) =>
  make("span", {}, button({ class: "plain link", "data-click": "follow", "data-selected": selected }, label), text && make("small", {}, ` ${text}`));

function lastChange(changed, between = make("br")) {
  if (!changed) return make("span", { class: "changed" });
  const [{ by }, [first, last]] = [changed, changed.frames.map(amount)];
  const who = by.length > 2 ? `${by.slice(0, -1).join(", ")} or ${by.at(-1)}` : by.join(" or ");
  return make("span", { class: "changed" }, prose(who), between, first === last ? `frame ${last}` : `frames ${first} to ${last}`);
}

function fieldInput(section, field, text, part) {
  if (!field.editable) return make("output", {}, text);
  const problem = problems.get(fieldKey(section.owner, field.name));
  const isRefused = problem?.part === part;
  const attributes = {
    "data-owner": section.owner, "data-name": field.name, "data-part": part,
    "aria-label": [section.name, field.name, field.axes?.[part]].filter(Boolean).join("."),
    "aria-invalid": isRefused && "true",
    title: field.axes ? `${field.type}.${field.axes[part]}` : field.type,
  };
  const value = isRefused ? problem.typed : text;
  if (!field.options) return make("input", { ...attributes, type: "text", value, spellcheck: "false", autocomplete: "off" });
  const select = make("select", { ...attributes, "data-change": "edit" }, field.options.map((option) => make("option", { value: option }, option)));
  select.value = text;
  return select;
}

function problemWith(owner, name) {
  const problem = problems.get(fieldKey(owner, name));
  return problem && make("p", { class: "problem below", role: "alert" }, prose(problem.text));
}

function fieldRow(section, field) {
  const inputs = field.parts.map((text, part) => {
    const input = fieldInput(section, field, text, part);
    return field.axes ? make("label", {}, make("span", {}, field.axes[part]), input) : input;
  });
  return make(
    "div",
    { class: "field", "data-key": field.name },
    make("span", { title: field.type }, field.name),
    make("span", { class: "inputs" }, inputs),
    lastChange(field.changed),
    field.links?.length > 0 && make("span", { class: "links below" }, field.links.map(entityLink)),
    problemWith(section.owner, field.name),
  );
}

function sectionOf(section, hasHeading) {
  const { owner, name, note, side, links, more, changed } = section;
  const toggle = section.switch && make("label", {}, make("input", {
    type: "checkbox", "data-change": "edit", "data-owner": owner, "data-name": "", "data-part": 0,
    "aria-label": `${name} is enabled`, checked: section.switch.enabled, disabled: !section.switch.editable,
  }), "enabled");
  return make(
    "div",
    { class: "part", "data-key": `${owner} ${side}` },
    make("div", {}, hasHeading && make("h3", {}, name), make("small", {}, `${note} `), toggle, problemWith(owner, ""),
      " ", lastChange(changed, ", ")),
    section.fields.map((field) => fieldRow(section, field)),
    links && make("div", { class: "links" }, links.map(entityLink), more > 0 && make("small", {}, `and ${amount(more)} more`)),
  );
}

/** If what has the focus goes, the inspector takes it, so that Tab goes on from here. */
function showInspector(answer) {
  const hasFocus = () => byId("inspector").contains(document.activeElement);
  const hadFocus = hasFocus();
  patchInspector(answer);
  if (hadFocus && !hasFocus()) byId("inspector").focus({ preventScroll: true });
}

function patchInspector({ inspected, status, past, world, member }) {
  const key = [world, member, inspected?.selected, past.moment > 0].join();
  if (key !== shownKey) problems.clear();
  shownKey = key;
  if (!inspected) {
    return patch(byId("inspector"), make("div", { class: "head" }, make("h2", {}, "Inspector")),
      hint("Select an entity on the map or in the list, or a resource below."));
  }
  const { selected, title, note, sections, since } = inspected;
  const exact = make("label", { title: "Runs each frame a system at a time, on one worker, which is slower" },
    make("input", { type: "checkbox", id: "exact", "data-change": "exact", checked: view.exact, disabled: status.recorded }), "Name the exact system");
  const tracking = since === null ? "Who changes each value shows once a frame runs." : `Last changes, since frame ${amount(since)}.`;
  patch(
    byId("inspector"),
    make("div", { class: "head" }, make("h2", {}, title), make("p", {}, note), make("span", { class: "buttons push" },
      trail.length > 0 && button({ "data-click": "goBack" }, "Back"),
      button({ "data-click": "select", "data-selected": "", "data-key": "close", "aria-label": "Clear the selection" }, "×"))),
    make("div", { class: "options" }, past.moment ? hint("An earlier frame cannot be edited.") : !status.ending && [hint(tracking), exact]),
    make("div", { "data-key": key }, sections.map((section) => sectionOf(section, selected[0] === "e" || note === "state"))),
  );
}

function showResources({ resources }) {
  const group = (heading, listed) => listed.length > 0 && [
    make("div", { class: "head" }, make("h2", {}, heading)),
    listed.map(({ selected, name, text }) => button(
      { class: "resource", "data-click": "select", "data-selected": selected, "aria-pressed": String(selected === view.selected) },
      make("span", {}, name),
      make("small", {}, text),
    )),
  ];
  patch(byId("resources"), group("States", resources.filter((each) => each.is_state)), group("Resources", resources.filter((each) => !each.is_state)));
  byId("resources").hidden = !resources.length;
}

const trail = []; // the selections from which links were followed
const select = (selected) => change({ selected });

function selectAfresh(selected) {
  trail.length = 0;
  select(selected);
}

actions.select = ({ dataset: { selected } }) => {
  selectAfresh(selected);
  const { top } = byId("inspector").getBoundingClientRect(); // on a narrow screen it may be far below
  if (selected && (top < 0 || top > innerHeight - 100)) byId("inspector").scrollIntoView();
};
actions.follow = ({ dataset }) => {
  trail.push(view.selected);
  select(dataset.selected);
};
actions.goBack = () => trail.length && select(trail.pop());
actions.exact = ({ checked }) => change({ exact: checked });

actions.edit = async (input) => {
  const [{ owner, name }, part] = [input.dataset, Number(input.dataset.part)];
  const text = input.type === "checkbox" ? (input.checked ? "True" : "False") : input.value;
  const target = { world: latest.world, member: latest.member, selected: latest.inspected.selected };
  Object.assign(input, { keepsValue: true, isTyped: false });
  const { error } = await send("edit", { ...target, owner, name, part, text });
  if (!input.isTyped) input.keepsValue = false;
  if (input.isConnected) {
    if (error) problems.set(fieldKey(owner, name), { text: error, part, typed: text });
    else problems.delete(fieldKey(owner, name));
    if (error) showInspector(latest); // no answer may follow
  }
  refresh();
};

// A value stands still while it is being edited. Enter or leaving sends it, and Escape takes it back.
// `change` would not do: it misses a text that is sent again, and Chromium fires it for an input that is removed.
for (const type of ["focusin", "input", "pointerdown", "keydown"]) {
  byId("inspector").addEventListener(type, ({ target, key, isComposing }) => {
    if (!target.matches("input[type=text], select")) return;
    const isText = target.type === "text";
    if (key === "Enter") {
      if (isText && !isComposing && (target.isTyped || target.ariaInvalid === "true")) actions.edit(target);
    } else if (key === "Escape") {
      Object.assign(target, { keepsValue: false, isTyped: false });
      problems.delete(fieldKey(target.dataset.owner, target.dataset.name));
      showInspector(latest);
    } else {
      target.keepsValue = true;
      target.isTyped ||= isText && type === "input";
    }
  });
}
byId("inspector").addEventListener("focusout", ({ target }) => {
  target.keepsValue = false;
  queueMicrotask(() => target.isTyped && target.isConnected && actions.edit(target)); // once a patch has finished
});
