// Buttons, forms and dialogs. Each acts once, however it is pressed.

import { emit } from "../api.js";
import { useAction, useEvent } from "../hooks.js";
import { go, href } from "../route.js";
import { html, useEffect, useId, useLayoutEffect, useRef, useState } from "../view.js";
import { Problem, Prose } from "./layout.js";

const NOTICE_MS = 8000;
const WITHDRAWN = "Cancelled before the bus had answered. What it had not begun is dropped, and the page shows what holds.";

// The second click of a double click does nothing, even where the first has put a button or a link under it.
export function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("button, a")) return;
  event.preventDefault();
  event.stopPropagation();
}

// What an action says of itself: a text, or `{ text, undo }` where `undo(call)` takes it back.
export const notify = (told, failed = false) => emit("notice", { failed, ...(typeof told === "string" ? { text: told } : told) });

export function Notices() {
  const [notice, setNotice] = useState();
  useEvent("notice", (event) => setNotice(event.detail));
  useEffect(() => {
    const timer = notice && !notice.failed && !notice.undo && setTimeout(setNotice, NOTICE_MS);
    return () => clearTimeout(timer);
  }, [notice]);
  return html`
    <div id="notice" role="status">
      ${notice && html`
        <div class=${notice.failed ? "failed" : ""}>
          <span><${Prose} text=${notice.text} /></span>
          ${notice.undo && html`<${Action} run=${notice.undo}>Undo<//>`}
          <button type="button" onClick=${() => setNotice()}>Close</button>
        </div>`}
    </div>`;
}

// A busy or unavailable button keeps the keyboard's focus, which `disabled` would drop.
export const Button = ({ tone = "", off, onClick, type = "button", children, ...rest }) => html`
  <button type=${type} class=${tone} aria-disabled=${off ? "true" : null} ...${rest}
    onClick=${(event) => (off ? event.preventDefault() : onClick?.(event))}>${children}</button>`;

// `run(call)` may return what to tell the user.
export function Action({ run, off, children, ...rest }) {
  const action = useAction(run);
  const press = async () => {
    const { data, error } = await action.run();
    if (error || data) notify(error?.message ?? data, Boolean(error));
  };
  return html`<${Button} ...${rest} off=${off || action.busy} onClick=${press}>${children}<//>`;
}

export const valuesOf = (form) => Object.fromEntries(new FormData(form));

export function submitting(handle) {
  return (event) => {
    event.preventDefault();
    handle(valuesOf(event.target), event.submitter?.value);
  };
}

function Dialog({ title, verb, tone, run, close, children }) {
  const [node, heading] = [useRef(), useId()];
  const action = useAction(run);
  useLayoutEffect(() => node.current.showModal(), []);
  const submit = async (values) => {
    const outcome = await action.run(values);
    if (!("data" in outcome)) return;
    if (outcome.data) notify(outcome.data);
    node.current?.close();
  };
  const closed = () => {
    if (action.withdraw()) notify(WITHDRAWN, true);
    close();
  };
  return html`
    <dialog ref=${node} aria-labelledby=${heading} onClose=${closed}>
      <form class="stack" autocomplete="off" onSubmit=${submitting(submit)}>
        <h2 id=${heading}>${title}</h2>
        ${children}
        <${Problem} error=${action.error} />
        <div class="row end">
          ${action.busy && html`<span class="soft" role="status">Waiting for the bus…</span>`}
          <${Button} onClick=${() => node.current.close()}>Cancel<//>
          <${Button} type="submit" tone=${tone ?? "primary"} off=${action.busy}>${verb}<//>
        </div>
      </form>
    </dialog>`;
}

// A button that asks first. `run(call, values)` gets the values of the fields among the children.
export function Ask({ label, off, danger, shortcut, ...dialog }) {
  const [open, setOpen] = useState(false);
  return html`
    <${Button} off=${off} aria-haspopup="dialog" aria-keyshortcuts=${shortcut} onClick=${() => setOpen(true)}>${label}<//>
    ${open && html`<${Dialog} ...${dialog} tone=${danger && "danger"} close=${() => setOpen(false)} />`}`;
}

// The browser keeps what is typed, so that a refresh of the page's data never resets it.
export function Field({ label, hint, value, rows, options, grow, ...rest }) {
  const [node, id] = [useRef(), useId()];
  useLayoutEffect(() => void (node.current.value = value ?? ""), [value]);
  const common = { id, ref: node, "aria-describedby": hint && `${id}-hint`, ...rest };
  return html`
    <div class="field ${grow ? "grow" : ""}">
      <label for=${id}>${label}</label>
      ${options
        ? html`<select ...${common}>${Object.entries(options).map(([key, text]) => html`<option key=${key} value=${key}>${text}</option>`)}</select>`
        : html`<${rows ? "textarea" : "input"} rows=${rows} autocomplete="off" ...${common} />`}
      ${hint && html`<span class="meta" id="${id}-hint">${hint}</span>`}
    </div>`;
}

export const Check = ({ label, ...rest }) => html`<label class="check"><input type="checkbox" ...${rest} /> ${label}</label>`;

// A form whose values go into the address.
export const Filters = ({ route, verb = "Filter", children }) => html`
  <form class="filters" role="search" autocomplete="off" onSubmit=${submitting((values) => go(href(route.path, values)))}>
    ${children}<${Button} type="submit">${verb}<//>
  </form>`;

export const ShowNew = ({ count, onClick }) => Boolean(count) && html`<${Button} tone="primary" onClick=${onClick}>Show ${count} new<//>`;
