// The keyboard and the mouse.
let typedDigits = "", press = null;

// Replacing a button while it is pressed would swallow the click.
const released = () => press;

const current = () => (facts.has(cards[cursor]) && cards[cursor][0] >= 0 ? cards[cursor] : null);
const step = (by) => move(Math.min(Math.min(cursor, cards.length) + by, cards.length - 1));
const aside = (kind, of) => openView({ kind, of, back: view.back ?? [view, view.kind === "next" ? 0 : cursor] });
const goBack = () => openView(...view.back);
const moreLikeThis = () => store.isLive && !inAudit() && current() && aside("like", current()[0]);
const openBurst = () => current()?.length > 1 && aside("burst", current());

function toggle() {
  if (current() && !selected.delete(current())) selected.add(current());
  draw();
}

function selectAll() {
  const wereAll = selected.size === onScreen().length;
  for (const card of onScreen()) wereAll ? selected.delete(card) : selected.add(card);
  draw();
}

function selectUpTo(position) {
  const ends = [cursor, position].sort((a, b) => a - b);
  for (const card of cards.slice(Math.max(ends[0], 0), ends[1] + 1)) if (facts.has(card)) selected.add(card);
  const { start, end } = screenAt(cursor);
  return move(Math.max(start, Math.min(position, end - 1)));
}

function enlarge() {
  if ($("#viewer").open) return $("#viewer").close();
  if (!(data.hasPictures && current())) return;
  $("#viewer").showModal();
  $("#viewer").focus();
  showViewer();
}

function clicked(card, action) {
  return guarded((event) => {
    event.stopPropagation();
    if (event.detail > 1 && action !== toggle) return; // the second click would land on Withdraw
    cursor = cards.indexOf(card);
    return action();
  });
}

function clickCard(event, position) {
  if (event.shiftKey) return selectUpTo(position);
  const isToggle = event.ctrlKey || event.metaKey;
  if (isToggle && selected.size === 0 && current() && position !== cursor) selected.add(current());
  cursor = position;
  if (isToggle) return toggle();
  selected.clear();
  draw();
  if (event.detail === 2) enlarge();
}

function turnGallery(by) {
  const entries = navigation();
  return openView(entries.at((entries.findIndex(isOpen) + by) % entries.length));
}

function typeDigit(digit) {
  typedDigits += digit;
  if (typedDigits.length < digitsOf(0).length) return ($("#progress").textContent = `Class ${typedDigits}…`);
  const name = slots.find((_, n) => digitsOf(n) === typedDigits);
  typedDigits = "";
  return name ? give(targets(), () => name) : showHeader();
}

const arrows = { arrowleft: () => -1, arrowright: () => 1, arrowup: () => -nColumns, arrowdown: () => nColumns };
const moves = {
  pageup: () => move(screenAt(Math.max(screenAt(cursor).start - 1, 0)).start),
  pagedown: () => screenAt(cursor).end < cards.length && move(screenAt(cursor).end),
};
const commands = {
  enter: ({ shiftKey }) => (shiftKey ? confirmScreen() : confirmCards(targets())),
  g: () => give(unconfirmed(targets()), (card) => facts.get(card).second),
  c: () => chooseFor(targets()),
  "-": giveNone,
  delete: () => give(targets().filter((card) => answerOf(card) !== null || isSaving(card)), () => null),
  backspace: () => commands.delete(),
  u: undo,
  x: toggle,
  a: selectAll,
  " ": enlarge,
  m: moreLikeThis,
  b: openBurst,
  n: () => turnGallery(1),
  p: () => turnGallery(-1),
  s: () => store.save && (showState(store.save()), draw()),
  escape: () => ($("#viewer").open ? enlarge() : view.back && !selected.size ? goBack() : (selected.clear(), draw())),
};
const chooserKeys = {
  arrowup: () => highlight(highlighted - 1),
  arrowdown: () => highlight(highlighted + 1),
  enter: () => pick(choices[highlighted]),
};

function actionOf(event) {
  const name = event.key.toLowerCase();
  if ($("#chooser").open) return chooserKeys[name];
  if (["enter", " "].includes(name) && event.target.tagName === "BUTTON") return null;
  const digit = /^\d$/.test(name) ? name : null;
  if (digit === null && name !== "shift") typedDigits = "";
  if (name in arrows) return () => (event.shiftKey ? selectUpTo(cursor + arrows[name]()) : step(arrows[name]()));
  // A key that is held down must not answer cards that nobody has seen.
  if (event.repeat) return moves[name];
  return digit ? () => typeDigit(digit) : (moves[name] ?? commands[name]);
}

document.onkeydown = (event) => {
  if (!state || event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = actionOf(event);
  if (!action) return;
  event.preventDefault();
  document.body.classList.add("keys");
  guarded(action)(event);
};
document.onpointerdown = () => {
  document.body.classList.remove("keys");
  typedDigits = "";
  press = new Promise((resolve) => {
    document.onpointerup = () => setTimeout(resolve);
    setTimeout(resolve, 1000);
  });
};
$("#error").onclick = () => showError("");
$("#chooser input").oninput = findChoices;
$("#viewer button").onclick = enlarge;
$("#viewer").onclose = draw;
$("#save").onclick = commands.s;
$("#previous").onclick = guarded(moves.pageup);
$("#next").onclick = guarded(moves.pagedown);
$("#select-page").onclick = selectAll;
$("#undo").onclick = guarded(undo);
$("#confirm-page").onclick = guarded(confirmScreen);
window.onresize = guarded(() => (measure(), move(cursor)));
window.onbeforeunload = (event) => {
  if (isBusy() || (!store.isLive && state.nAnswers && !state.savedAs)) event.preventDefault();
};
// Another tab or a command may have changed the model meanwhile.
window.onfocus = guarded(async () => {
  const fresh = await store.state({ inAudit: inAudit() });
  await released();
  if (!isBusy()) showState(fresh);
});

document.body.classList.toggle("file", !store.isLive);
$("#save").hidden = store.isLive;
guarded(openView)({ kind: data.start ?? "unsure" });
