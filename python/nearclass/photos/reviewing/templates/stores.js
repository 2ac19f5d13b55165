// Where cards come from and answers go: a server that learns, or the page's own file.
// A card is a list of rows. An answer is { rows, label }, where null withdraws it.
const data = JSON.parse(document.getElementById("data").textContent);

function serverStore() {
  const call = (name) => async (request) => {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(name, { method: "POST", headers, body: JSON.stringify(request) })
      .catch(() => null);
    if (!response || response.status === 403) {
      throw new Error("this review has ended. Run nearclass review again, and use its new address");
    }
    const reply = await response.json();
    if (!response.ok) throw new Error(reply.error);
    return reply;
  };
  const names = ["state", "gallery", "queue", "cards", "answer", "edit"];
  return {
    ...Object.fromEntries(names.map((name) => [name, call(name)])),
    isLive: true,
    picture: (row, size) => `${size}/${row}`,
  };
}

function fileStore({ key, state, galleries, byClass, cards, pictures }) {
  // A browser may refuse to store anything for a file, and the page works without that.
  function remembered(change) {
    try {
      if (change) localStorage.setItem(key, JSON.stringify(change));
      return JSON.parse(localStorage.getItem(key));
    } catch {}
  }
  const answers = new Map(remembered() ?? []), fitted = state.classes.map(([name]) => name);
  const isNew = (name) => !fitted.includes(name);
  let savedAt = 0, savedAs = null;

  function current() {
    const added = [...new Set(answers.values())].filter(isNew).map((name) => [name, 0]);
    return { ...state, classes: [...state.classes, ...added], nAnswers: answers.size, savedAs };
  }

  function gallery({ kind, of }) {
    const answered = [...answers].reverse().filter(([, name]) => kind === "answers" || name === of);
    const own = kind === "class" ? byClass[fitted.indexOf(of)] : galleries[kind];
    return { groups: own ?? [answered.map(([row]) => [row])] };
  }

  function answer(request) {
    for (const { rows, label } of request.answers) {
      for (const row of rows) label === null ? answers.delete(row) : answers.set(row, label);
    }
    remembered([...answers]);
    savedAs = null;
    return current();
  }

  function save() {
    if (answers.size === 0) return current();
    // The apostrophe keeps a spreadsheet from running a name as a formula.
    const cell = (text) => `"${text.replace(/^(?=[=+\-@])/, "'").replaceAll('"', '""')}"`;
    const hasNew = [...answers.values()].some(isNew), mark = (text) => (hasNew ? `,${text}` : "");
    const lines = [...answers].sort(([a], [b]) => a - b).map(
      ([row, name]) => `${cell(cards[row].name)},${cell(name)}${mark(isNew(name) ? "yes" : "")}\n`,
    );
    // A browser would keep an earlier save under a shared name, and give the new one another.
    savedAt = Math.max(Date.now(), savedAt + 1000);
    const local = new Date(savedAt - 60000 * new Date().getTimezoneOffset()).toISOString();
    savedAs = `corrections-${local.slice(0, 19).replace("T", "-").replaceAll(":", "")}.csv`;
    const table = new Blob([`\ufeffitem,label${mark("new_class")}\n`, ...lines], { type: "text/csv" });
    element("a", { href: URL.createObjectURL(table), download: savedAs }).click();
    return current();
  }

  return {
    state: current,
    gallery,
    cards: ({ rows }) => ({ cards: rows.map((row) => ({ ...cards[row], answer: answers.get(row) })) }),
    answer,
    save,
    isLive: false,
    picture: (row) => pictures[row] ?? "data:,",
  };
}

const store = data.file ? fileStore(data.file) : serverStore();
