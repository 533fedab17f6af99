// Forms that edit a declaration: they keep a draft, and catch an edit that would overwrite another's.

import { changesOf, clashes, differing, formOf, merged } from "../declaration.js";
import { dropDraft, keepDraft, readDraft } from "../drafts.js";
import { lines } from "../format.js";
import { html, useState } from "../view.js";
import { Button, Field, valuesOf } from "./controls.js";
import { Facts } from "./layout.js";

// A draft holds the `base` from which the edit began, since only against that can another's change be told.
// The form must have `key=${round}`, so that it starts again when the draft is replaced.
export function useEditing(keys, name, loaded) {
  const fresh = (base) => ({ base, form: formOf(keys, base) });
  const [state, setState] = useState(() => {
    const kept = readDraft(name);
    if (!kept) return { ...fresh(loaded), round: 0 };
    return { base: kept.base, form: { ...formOf(keys, kept.base), ...kept.form }, restored: true, round: 0 };
  });
  const { base, round } = state;
  const keep = (event) => {
    const form = valuesOf(event.currentTarget);
    const isEdited = differing(keys, formOf(keys, base), form).length || form.name;
    if (isEdited) keepDraft(name, { base, form });
    else dropDraft(name);
  };
  const discard = (latest = loaded) => {
    dropDraft(name);
    setState({ ...fresh(latest), round: round + 1 });
  };
  const merge = ({ mine, latest }) => {
    const draft = { base: latest, form: merged(keys, formOf(keys, base), mine, formOf(keys, latest)) };
    keepDraft(name, draft);
    setState({ ...draft, round: round + 1 });
  };
  // The changes to make to `latest`. Throws where they would undo another's.
  const changesTo = (latest, mine) => {
    const clashing = clashes(keys, formOf(keys, base), mine, formOf(keys, latest));
    if (!clashing.length) return changesOf(keys, base, mine);
    const error = new Error("Not saved: somebody else has changed the same fields since you began.");
    throw Object.assign(error, { clash: { clashing, mine, latest } });
  };
  return { ...state, keys, keep, discard, merge, changesTo, done: () => dropDraft(name) };
}

export const fieldsOf = (keys, form, chosen = () => true) => Object.entries(keys).filter(([, key]) => chosen(key)).map(([name, key]) => html`
  <${Field} name=${name} value=${form[name]} label=${key.label} hint=${key.hint} rows=${key.rows} options=${key.options} placeholder=${key.placeholder} />`);

export function Differences({ keys, names, before, after }) {
  const difference = (name) => {
    const [old, next] = [lines(before[name]), lines(after[name])];
    return html`
      ${old.filter((line) => !next.includes(line)).map((line) => html`<del>${line}</del>`)}
      ${next.filter((line) => !old.includes(line)).map((line) => html`<ins>${line}</ins>`)}`;
  };
  return html`<${Facts} of=${Object.fromEntries(names.map((name) => [keys[name].label, difference(name)]))} />`;
}

export const Restored = ({ editing }) => editing.restored && html`
  <p class="caution row">This is your unsaved draft. <${Button} onClick=${() => editing.discard()}>Discard it<//></p>`;

export function Clash({ editing, saving }) {
  const { keys, base } = editing;
  const clash = saving.error?.clash;
  const settle = (how) => () => {
    how();
    saving.clear();
  };
  return clash && html`
    <div id="clash" class="stack">
      <h3>Their change</h3>
      <${Differences} keys=${keys} names=${clash.clashing} before=${formOf(keys, base)} after=${formOf(keys, clash.latest)} />
      <p class="meta">On top of theirs, a list keeps the lines of both, and any other field gets your value. Nothing is saved until you save.</p>
      <div class="row">
        <${Button} onClick=${settle(() => editing.merge(clash))}>Put my edit on top<//>
        <${Button} onClick=${settle(() => editing.discard(clash.latest))}>Take theirs<//>
      </div>
    </div>`;
}
