// The only way in which anything gets onto the page. A string always becomes text, never markup.

/** `tag` may carry classes, as in "p.note". An attribute that begins with "on" is a listener. */
export function el(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = document.createElement(name);
  made.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) made.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) made.setAttribute(key, value === true ? "" : value);
  }
  return fill(made, children);
}

export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return parent;
}

export function button(label, onclick, look = "") {
  return el(`button${look && `.${look}`}`, { type: "button", onclick }, label);
}

export function field(label, control, hint) {
  return el("label.field", el("span", label), control, hint && el("small", hint));
}

export function options(pairs) {
  return pairs.map(([value, label]) => el("option", { value }, label));
}

/**
 * Gives a function that shows a list of items in `parent`, and draws only those that have changed,
 * so that a live run does not close what is open or move the keyboard's place.
 */
export function keyed(parent, keyOf, draw) {
  let shown = new Map();
  return (items) => {
    const [before, focused] = [shown, document.activeElement];
    shown = new Map();
    for (const item of items) {
      const [key, json] = [keyOf(item), JSON.stringify(item)];
      const old = before.get(key);
      shown.set(key, old?.json === json ? old : { json, node: draw(item, old?.node) });
    }
    for (const [key, old] of before) if (shown.get(key) !== old) old.node.remove();
    let place = parent.firstChild;
    for (const { node } of shown.values()) {
      if (node === place) place = place.nextSibling;
      else parent.insertBefore(node, place);
    }
    if (!focused.isConnected && focused.id) {
      document.getElementById(focused.id)?.focus({ preventScroll: true });
    }
  };
}

/** As `keyed`, for one value. Nothing is shown for an empty one. */
export function slot(parent, draw) {
  const show = keyed(parent, () => 0, draw);
  return (value) => show(value ? [value] : []);
}

/** Gives a function that shows what `load` makes in `parent`, unless a later call has overtaken it. */
export function loader(parent, load) {
  let latest = 0;
  return async () => {
    const mine = ++latest;
    const made = await load().catch((error) => el("p.problem", { role: "alert" }, error.message));
    if (mine === latest) fill(parent, made);
  };
}

let noticeTimer;

export function notify(words) {
  const notice = document.getElementById("notice");
  notice.textContent = words;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.textContent = ""), 6000);
}
