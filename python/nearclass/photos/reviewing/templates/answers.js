// Giving answers. A card shows as done only when the store has said that its answer is kept.
const outbox = [], undoSteps = [];
let sending = [], delivery = Promise.resolve(), nTasks = 0, nLost = 0, confirmedAt = -Infinity;
const DOUBLE_CLICK = 600; // milliseconds

const isBusy = () => outbox.length + sending.length > 0;
const settled = () => delivery;
const pendingOf = (card) => [...sending, ...outbox].findLast(({ rows }) => rows[0] === card[0]);
const isSaving = (card) => pendingOf(card) !== undefined;
const savingOf = (card) => pendingOf(card).label;
const unconfirmed = (some) =>
  some.filter((card) => facts.get(card).label !== undefined && answerOf(card) === null && !isSaving(card));
const targets = () =>
  onScreen().filter((card) => (selected.size && !$("#viewer").open ? selected.has(card) : card === cards[cursor]));
const groupOnScreen = () => (selected.size ? targets() : unconfirmed(onScreen()));

// It stays until it is dismissed, since later answers may well succeed.
function showError(text) {
  if (!text) nLost = 0;
  Object.assign($("#error"), { textContent: text, hidden: !text });
}

function guarded(action) {
  return async (...values) => {
    document.body.ariaBusy = ++nTasks > 0;
    try {
      await action(...values);
    } catch (error) {
      showError(`That failed: ${error.message}.`);
    }
    document.body.ariaBusy = --nTasks > 0;
  };
}

async function give(some, labelOf, mayBeNew = false) {
  if (cards[cursor] && !facts.has(cards[cursor])) return showError("A key came before its card, and was ignored.");
  some = some.filter(([row]) => row >= 0);
  if (some.length === 0) return;
  const step = some.map((card) => ({
    rows: card,
    label: labelOf(card),
    isNew: mayBeNew && !classes.includes(labelOf(card)),
    isAudit: facts.get(card).isAudit || inAudit(),
    was: isSaving(card) ? savingOf(card) : answerOf(card),
  }));
  undoSteps.push(step);
  send(step);
  selected.clear();
  if (step[0].label === null) return draw();
  const skipped = some.length > 1 ? onScreen().find((card) => answerOf(card) === null && !isSaving(card)) : null;
  await move(skipped ? cards.indexOf(skipped) : some.length > 1 ? screenAt(cursor).end : cards.indexOf(some[0]) + 1);
}

// Answers that come while others are on their way go together, so typing never waits.
function send(answers) {
  outbox.push(...answers);
  showHeader();
  delivery = guarded((earlier) => earlier.then(deliver))(delivery);
}

async function deliver() {
  if (outbox.length === 0) return;
  sending = outbox.splice(0);
  const reply = await Promise.resolve(store.answer({ answers: sending, inAudit: inAudit() })).catch((error) => error);
  await released();
  const sent = sending.splice(0);
  if (reply instanceof Error) {
    undoSteps.splice(0, Infinity, ...undoSteps.filter((step) => !sent.includes(step[0])));
    showError(`${counted((nLost += sent.length), "answer")} could not be saved: ${reply.message}.`);
    showState(await store.state({ inAudit: inAudit() }).catch(() => state));
    return draw();
  }
  for (const { rows, label, isAudit } of sent) {
    const shown = onScreen().find((card) => card[0] === rows[0]);
    if (shown) Object.assign(facts.get(shown), { answer: label, isAudit });
  }
  for (const card of onScreen()) { // one that came with its answer came without a guess
    const { label, answer, isAudit } = facts.get(card);
    if (label === undefined && answer === null && !isAudit) facts.delete(card);
  }
  showState(reply);
  await show();
  if (view.kind === "next" && outbox.length === 0) await refill(!document.body.classList.contains("keys"));
}

async function undo() {
  const step = undoSteps.pop();
  if (!step) return;
  send(step.map(({ rows, was, isAudit }) => ({ rows, label: was, isAudit })));
  const position = cards.findIndex(([row]) => row === step[0].rows[0]);
  await move(position < 0 ? cursor : position);
}

const confirmCards = (some) => give(unconfirmed(some), (card) => facts.get(card).label);

function confirmScreen() {
  if (performance.now() < confirmedAt + DOUBLE_CLICK) return; // nobody has seen the next screen yet
  confirmedAt = performance.now();
  return confirmCards(onScreen());
}

const giveNone = () => store.isLive && give(targets(), () => "");

function chooseFor(some) {
  if (some.length === 0 || some[0][0] < 0) return;
  const { name, second } = facts.get(some[0]), names = [...new Set([second ?? classes[0], ...classes])];
  const question = `The class of ${some.length > 1 ? `these ${some.length} cards` : name}`;
  choose(question, names, (choice) => give(some.filter((card) => facts.has(card)), () => choice, true));
}

// Editing classes

async function edit(request, next) {
  await settled();
  $("#progress").textContent = "Learning…";
  try {
    state = await store.edit(request);
  } finally {
    showHeader();
  }
  undoSteps.length = 0; // they name classes that may be gone
  await openView(next());
}

const classNamed = (text) =>
  [(name) => name === text, (name) => loose(name) === loose(text)]
    .map((fits) => state.classes.find(([name]) => fits(name))?.[0])
    .find(Boolean);
const galleryOf = (text) => (classNamed(text) ? { kind: "class", of: classNamed(text) } : { kind: "next" });

function addClass() {
  choose("The name of the new class", [], (name) => edit({ add: [name] }, () => galleryOf(name)));
}

function renameClass() {
  const old = view.of, others = classes.filter((name) => name !== old);
  choose(`A new name for “${old}”, or the class to merge it into`, others, (name) => {
    if (others.includes(name) && !window.confirm(`Merge “${old}” into “${name}”? This cannot be undone.`)) return;
    return edit({ rename: [[old, name]] }, () => galleryOf(name));
  });
}

function dropClass() {
  const question = `Drop “${view.of}” and the labels that it has? This cannot be undone.`;
  if (window.confirm(question)) return edit({ drop: [view.of] }, () => ({ kind: "next" }));
}

function teachAudit() {
  const question = "The model will learn the audit's answers, and a guarantee will need a new audit. Go on?";
  if (window.confirm(question)) return edit({ teachAudit: true }, () => ({ kind: "next" }));
}
