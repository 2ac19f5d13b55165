// What surrounds the cards: the header, the list of galleries, the classes and the dialogs.
const GALLERIES = {
  next: ["Teach", "These teach the model most. It learns from each answer, and then chooses again."],
  audit: ["Audit", "A random sample, without the model's guesses. It does not learn from these. Skip none."],
  new: ["New", "These came after the earlier reviews. The least sure are first."],
  unsure: ["Least sure", "Every item without an answer, the least sure first."],
  unknown: ["No known class", "These may be of none of the classes."],
  changed: ["Changed by adapting", "The model gave these another class before it was adapted."],
  answers: ["Answers", "The latest are first. A digit changes one, and Del withdraws it."],
  unusable: ["Unusable", "These could not be read."],
  like: ["More like this", "The items without an answer, the most alike first."],
  burst: ["One by one", "The items of one card."],
  class: [null, "The least sure first."],
};
const READY = 0.95; // the estimate from which an audit is worth its answers

let state = null;
let classes = [];
// The class of each digit, or null. No edit, in any tab, moves a class to another digit.
let slots = store.isLive ? JSON.parse(sessionStorage.getItem(location.pathname) ?? "[]") : [];

const number = (value) => value.toLocaleString("en");
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const digitsOf = (n) =>
  slots.length <= 10 ? String((n + 1) % 10) : String(n + 1).padStart(String(slots.length).length, "0");

function showState(next) {
  state = next;
  const names = state.classes.map(([name]) => name), come = names.filter((name) => !slots.includes(name));
  const isRename = come.length === 1 && slots.filter((name) => name && !names.includes(name)).length === 1;
  slots = slots.map((name) => (names.includes(name) ? name : name && isRename ? come.pop() : null)).concat(come);
  if (store.isLive) sessionStorage.setItem(location.pathname, JSON.stringify(slots));
  classes = slots.filter(Boolean);
  showHeader();
  showNavigation();
  showLabels();
}

function showHeader() {
  const audited = !state.audit?.isVoid && state.audit?.accuracy, [share, low, high] = audited || state.accuracy;
  const range = `${Math.floor(100 * low)}% to ${Math.ceil(100 * high)}%`;
  $("#size").textContent = counted(state.nItems, "item");
  $("#accuracy span").textContent = audited ? "Audited accuracy" : "Estimated accuracy";
  $("#accuracy b").textContent = `${Math.min(Math.round(100 * share), share > 1 - 1e-9 ? 100 : 99)}%`;
  $("#accuracy small").textContent = audited
    ? `${range}, by ${number(state.audit.size)} random answers`
    : state.nLabels ? `likely ${range}, by ${counted(state.nLabels, "label")}` : "a guess, made without labels";
  Object.assign($("#range i").style, { marginLeft: `${100 * low}%`, width: `${100 * (high - low)}%` });
  $("#advice").textContent = advice();
  const isUnsaved = !store.isLive && state.nAnswers && !state.savedAs;
  $("#progress").textContent = isBusy()
    ? "Saving…"
    : counted(state.nAnswers, "answer") + (isUnsaved ? ", not saved" : state.nAnswers ? " saved" : "");
  $("#save").disabled = state.nAnswers === 0;
  $("#saved").hidden = !state.savedAs;
  $("#saved code").textContent = `nearclass update MODEL INPUT --labels ${state.savedAs} -o MODEL`;
}

function advice() {
  if (state.probablyHurt) return "The labels show that adapting has probably hurt. Look at what it changed.";
  if (!store.isLive) return state.isAdapted ? "" : "The model is not adapted, so this is only its mean confidence.";
  if (state.audit.isVoid) return "The audit is not valid. Teach its answers, and audit anew.";
  if (state.audit.isDone) return "With this audit, nearclass sort --accuracy and nearclass count can finish the job.";
  if (state.audit.nAnswers) return "The audit is not finished. Answer all that it asks.";
  if (state.nOfNoClass > 2 + state.nLabels / 10) {
    return "The model learns nothing from “None of these”. Press C to give such items a class, such as “other”.";
  }
  if (state.nLabels >= classes.length && state.accuracy[0] >= READY) {
    return "The model has probably learnt enough. Open the audit to make sure.";
  }
  const adapt = state.isAdapted ? "" : " Labels go farther after nearclass adapt.";
  return `Teach until the estimate is high enough for you, and then audit.${adapt}`;
}

function navigation() {
  const size = (value) => (state.isEstimate ? `≈${number(value)}` : number(value));
  const sizes = { answers: number(state.nAnswers) }, counts = new Map(state.classes);
  for (const [kind, value] of Object.entries(state.sizes)) sizes[kind] = (kind === "new" ? number : size)(value);
  if (store.isLive) Object.assign(sizes, { next: "", audit: number(state.audit.nAnswers) });
  if (state.unusable.length) sizes.unusable = number(state.unusable.length);
  return [
    ...Object.keys(GALLERIES).filter((kind) => kind in sizes).map((kind) => ({ kind, size: sizes[kind] })),
    ...classes.map((name) => ({ kind: "class", of: name, size: size(counts.get(name)) })),
  ];
}

const titleOf = ({ kind, of }) => GALLERIES[kind]?.[0] ?? of ?? "";
const isOpen = ({ kind, of }) => kind === view.kind && (kind !== "class" || of === view.of);

function showNavigation() {
  const entries = navigation().map((entry) =>
    element(
      "button",
      { title: titleOf(entry), onclick: guarded(() => openView(entry)), ariaCurrent: isOpen(entry) ? "true" : null },
      element("span", {}, titleOf(entry)),
      element("small", {}, entry.size),
    ),
  );
  entries.splice(-classes.length, 0, element("hr", {}));
  if (store.isLive) entries.push(button("Add a class…", guarded(addClass), { id: "add-class" }));
  $("nav").replaceChildren(...entries);
}

function showLabels() {
  const chip = (key, text, action) =>
    element("button", { title: text, onclick: guarded(action) }, element("kbd", {}, key), element("span", {}, text));
  $("#labels").replaceChildren(
    ...classes.map((name) => chip(digitsOf(slots.indexOf(name)), name, () => give(targets(), () => name))),
    chip("C", "Other…", () => chooseFor(targets())),
    ...(store.isLive ? [chip("-", "None of these", giveNone)] : []),
  );
}

function showHeading() {
  const { start, end, group } = screenAt(cursor), isGroup = group >= 0 && group < groupEnds.length - 1;
  const action = (id, text, task) => button(text, guarded(task), { id });
  const actions = [isGroup && groupOnScreen().length && action("name-group", "Name this group…", () => chooseFor(groupOnScreen()))];
  if (store.isLive && view.kind === "class") {
    actions.push(action("rename", "Rename or merge…", renameClass), action("drop", "Drop…", dropClass));
  }
  if (inAudit() && state?.audit.isDone) {
    const more = state.audit.more;
    actions.push(more && action("audit-more", `Audit ${more} more`, () => openView({ kind: "audit", of: more })));
    actions.push(action("teach-audit", "Teach these, and audit anew…", teachAudit));
  }
  if (view.back) actions.push(action("back", "Back", goBack));
  $("h2").textContent = titleOf(view) + (isGroup ? `: group ${group + 1} of ${groupEnds.length - 1}` : "");
  $("#hint").textContent = (inAudit() && state?.audit.text) || (GALLERIES[view.kind]?.[1] ?? "");
  $("#actions").replaceChildren(...actions.filter(Boolean));
  const total = view.kind === "next" ? "" : ` of ${number(cards.length)}`;
  $("#page").textContent = cards.length ? `${number(start + 1)} to ${number(end)}${total}` : "No items";
  $("#previous").disabled = start === 0;
  $("#next").disabled = end >= cards.length;
  $("#undo").disabled = undoSteps.length === 0;
  $("#confirm-page").hidden = inAudit();
  $("#confirm-page").disabled = unconfirmed(onScreen()).length === 0;
}

function showViewer() {
  const card = cards[cursor], frame = $("#viewer div");
  if (!$("#viewer").open) return frame.replaceChildren();
  if (!card || card[0] < 0) return $("#viewer").close();
  if (!facts.has(card)) return;
  const src = store.picture(card[0], "picture");
  if (frame.firstChild?.getAttribute("src") !== src) {
    frame.replaceChildren(element("img", { src, alt: "", onclick: ({ target }) => target.classList.toggle("actual") }));
  }
  const others = card.length > 1 ? `and ${card.length - 1} like it` : "";
  $("#viewer span").textContent = [...wordsOf(card), facts.get(card).name, others].filter(Boolean).join(" · ");
}

// The chooser finds a class, or takes a new name.
let choices = [], highlighted = 0, onChoice = null, offered = [];
const loose = (name) => name.toLowerCase().replace(/[\s_]+/g, " ");

function choose(question, names, action) {
  [offered, onChoice] = [names, action];
  $("#chooser p").textContent = question;
  $("#chooser input").value = "";
  findChoices();
  $("#chooser").showModal();
}

function findChoices() {
  const typed = $("#chooser input").value.trim(), query = loose(typed);
  const rank = (name) => (name === typed ? 0 : loose(name) === query ? 1 : loose(name).startsWith(query) ? 2 : 3);
  choices = offered.filter((name) => loose(name).includes(query)).sort((a, b) => rank(a) - rank(b));
  const texts = [...choices];
  if (typed && !choices.some((name) => loose(name) === query)) {
    choices.push(typed);
    texts.push(`New name: ${typed}`);
  }
  $("#choices").replaceChildren(...texts.map((text, n) => button(text, guarded(() => pick(choices[n])))));
  highlight(0);
}

function highlight(position) {
  const buttons = [...$("#choices").children];
  highlighted = (position + buttons.length) % buttons.length;
  buttons.forEach((one, n) => (one.ariaCurrent = n === highlighted ? "true" : null));
  buttons[highlighted]?.scrollIntoView({ block: "nearest" });
}

function pick(name) {
  if (name === undefined) return;
  $("#chooser").close();
  return onChoice(name);
}
