// The open gallery. Only the cards that fit on the screen exist, however many it has.
// Names only ever reach the page as text nodes, so none can become markup.
const $ = (selector) => document.querySelector(selector);
const CARD_WIDTH = 150, CARD_HEIGHT = data.hasPictures ? 200 : 100, WORDS_HEIGHT = 60, MOST_PICTURES = 4;
const FIRM_CARDS = 3; // of the queue: a person looks ahead. The later ones are faded, and may change.

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === ""));
  return node;
}

const button = (text, onclick, properties) => element("button", { onclick, ...properties }, text);

let view = { kind: "" };
let cards = [], groupEnds = [], perScreen = 1, nColumns = 1;
let cursor = 0; // one past the last card when all are done, so that a stray key changes nothing
let showings = 0; // a reply that a later showing has overtaken is dropped
const selected = new Set();
const facts = new Map(); // of the cards on the screen. They stay as the person first saw them.
const pictures = new Map();

const inAudit = () => view.kind === "audit";
const answerOf = (card) => facts.get(card)?.answer ?? null;

function screenAt(position) {
  position = Math.min(position, cards.length - 1);
  const group = groupEnds.findIndex((end) => position < end);
  const first = groupEnds[group - 1] ?? 0, last = groupEnds[group] ?? cards.length;
  const start = Math.max(0, position - ((position - first) % perScreen));
  return { start, end: Math.min(start + perScreen, last), group };
}

function onScreen() {
  const { start, end } = screenAt(cursor);
  return cards.slice(start, end).filter((card) => facts.has(card));
}

function measure() {
  const { clientWidth, clientHeight, style } = $("#gallery");
  const nRows = Math.max(1, Math.floor(clientHeight / CARD_HEIGHT + 0.2));
  const side = clientHeight / nRows - WORDS_HEIGHT; // of a square picture
  nColumns = Math.max(1, Math.round(clientWidth / Math.max(side, CARD_WIDTH)));
  perScreen = nRows * nColumns;
  style.gridTemplate = `repeat(${nRows}, minmax(0, 1fr)) / repeat(${nColumns}, minmax(0, 1fr))`;
}

async function openView(next, position = 0) {
  view = next;
  [cards, groupEnds, cursor] = [[], [], 0];
  selected.clear();
  draw();
  await settled();
  showState(await store.state({}));
  measure();
  const groups = await groupsOf(next);
  if (view !== next) return;
  cards = groups.flat();
  groupEnds = groups.length > 1 ? groups.map((_, n) => groups.slice(0, n + 1).flat().length) : [];
  cursor = Math.max(0, Math.min(position, cards.length - 1));
  if (inAudit()) {
    cursor = await firstOpen(cards);
    showState(await store.state({ inAudit: true })); // whose size this has settled
  }
  await show();
}

async function groupsOf({ kind, of }) {
  if (kind === "next") return [(await store.queue({ n: perScreen + 1, asked: [] })).cards];
  if (kind === "burst") return [of.map((row) => [row])];
  if (kind === "unusable") return [state.unusable.map((_, n) => [-1 - n])];
  return (await store.gallery({ kind, of })).groups;
}

async function firstOpen(some) {
  const found = await factsOf(some);
  return [...found, {}].findIndex(({ answer }) => answer === undefined);
}

async function factsOf(some) {
  if (view.kind !== "unusable") {
    return (await store.cards({ rows: some.map(([row]) => row), inAudit: inAudit() })).cards;
  }
  return some.map(([row]) => state.unusable[-1 - row]).map(([name, remark]) => ({ name, remark }));
}

async function show() {
  const turn = ++showings, { start, end } = screenAt(cursor);
  const wanted = cards.slice(start, end), missing = wanted.filter((card) => !facts.has(card));
  if (missing.length) {
    draw(); // so that no card stays in sight which a key would not answer
    const found = await factsOf(missing);
    await released();
    if (turn !== showings) return;
    missing.forEach((card, n) => facts.set(card, found[n]));
  }
  for (const card of facts.keys()) if (!wanted.includes(card)) facts.delete(card);
  for (const card of selected) if (!wanted.includes(card)) selected.delete(card);
  draw();
}

// After an answer, the cards that the person has not reached make way for what teaches most now.
async function refill(keepsScreen) {
  const opened = view, screen = () => screenAt(cursor);
  const kept = () => {
    const touched = cards.findLastIndex((c) => selected.has(c) || answerOf(c) !== null || isSaving(c));
    return cards.slice(0, Math.max(cursor + FIRM_CARDS, touched + 1, keepsScreen ? screen().end : 0));
  };
  const fresh = await store.queue({ n: perScreen + 1, asked: kept().map(([row]) => row) });
  if (view !== opened) return;
  const seen = new Set(kept().flat());
  cards = [...kept(), ...fresh.cards.filter(([row]) => !seen.has(row))];
  await show();
}

async function move(position) {
  cursor = Math.max(0, Math.min(position, cards.length));
  await show();
  if (view.kind === "next" && !isBusy() && screenAt(cursor).end >= cards.length) await refill(true);
}

function draw() {
  const shown = onScreen(), rows = new Set(shown.flatMap((card) => card.slice(0, MOST_PICTURES)));
  for (const row of pictures.keys()) if (!rows.has(row)) pictures.delete(row);
  $("#gallery").replaceChildren(...shown.map(cardNode));
  if (!$("dialog[open]")) $(".card.current")?.focus({ preventScroll: true });
  showHeading();
  showViewer();
}

function pictureOf(row) {
  if (!pictures.has(row)) {
    pictures.set(row, element("img", { src: store.picture(row, "thumbnail"), alt: "", draggable: false }));
  }
  return pictures.get(row);
}

function wordsOf(card) {
  const { label, confidence } = facts.get(card), answer = isSaving(card) ? savingOf(card) : answerOf(card);
  if (answer === null) return [label ?? "", label === undefined ? "" : `${Math.floor(100 * confidence)}%`];
  return [answer || "None of these", isSaving(card) ? "saving…" : "✓"];
}

function cardNode(card) {
  const { name, label, before, remark, isNew, isAudit } = facts.get(card), [title, status] = wordsOf(card);
  const isOpen = answerOf(card) === null && !isSaving(card), position = cards.indexOf(card);
  const notes = [isNew && "new", isOpen ? remark || (before && `was ${before}`) : isAudit && "in the audit"];
  const line = (className, text) => element("p", { className, title: text }, text);
  const tool = (className, text, tip, action) =>
    button(text, clicked(card, action), { className, title: tip, ariaLabel: tip, tabIndex: -1 });
  const tools = card[0] < 0 ? [] : [
    element("input", {
      type: "checkbox", checked: selected.has(card), tabIndex: -1, ariaLabel: "Select",
      onclick: clicked(card, toggle),
    }),
    data.hasPictures && tool("enlarge", "⤢", "Enlarge", enlarge),
    store.isLive && !inAudit() && tool("like", "≈", "More like this", moreLikeThis),
    isOpen && label !== undefined && tool("confirm", "✓", "Confirm", () => confirmCards([card])),
    !isOpen && tool("withdraw", "✕", "Withdraw", () => give([card], () => null)),
  ];
  const mayChange = view.kind === "next" && position >= cursor + FIRM_CARDS && !selected.has(card);
  const stage = isSaving(card) ? "saving" : !isOpen ? "done" : mayChange ? "tentative" : "";
  return element(
    "div",
    {
      className: `card ${stage} ${position === cursor ? "current" : ""}`,
      role: "option", ariaSelected: String(selected.has(card)), tabIndex: position === cursor ? 0 : -1,
      onclick: guarded((event) => clickCard(event, position)),
    },
    element("div", { className: "pictures" },
      ...(data.hasPictures && card[0] >= 0 ? card.slice(0, MOST_PICTURES).map(pictureOf) : [])),
    element("p", { className: "label", title }, element("b", {}, title), element("small", {}, status)),
    line("name", name),
    line("note", notes.filter(Boolean).join(", ")),
    element("div", { className: "tools" }, ...tools),
    card.length > 1 && tool("badge", `×${card.length}`, "Show these one by one", openBurst),
  );
}
