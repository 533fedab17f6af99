// Writing to a thread, and following the answer while it is written.

import { caller, emit, stream } from "../api.js";
import { dropDraft, keepDraft, readDraft } from "../drafts.js";
import { randomId } from "../format.js";
import { useAction, useQuery } from "../hooks.js";
import { html, useEffect, useRef, useState } from "../view.js";
import { Action, Button, Field, submitting } from "./controls.js";
import { Problem } from "./layout.js";

const SILENCE_SECONDS = 120;
// With these the bus has surely stored the question. After any other error its text goes back into the field.
const ASKED = ["no_match", "no_answer"];

// A part from another member or attempt starts the answer again.
function withPart(turn, { text, subscription, attempt, answer }) {
  const goesOn = subscription === turn.subscription && attempt === turn.attempt;
  return { ...turn, subscription, attempt, answer, text: (goesOn ? turn.text : "") + text };
}

// Hanging up would cancel the question, so the stream is read to its end, also after the page is left.
export function useTalking(thread) {
  const [turn, setTurn] = useState();
  const reading = useRef();
  const asking = useAction(async (_, { text, type, group }) => {
    let current = { id: randomId(), question: text, text: "" };
    setTurn(current);
    reading.current = new AbortController();
    const { signal } = reading.current;
    const question = { id: current.id, type, payload: { text }, thread, to: group };
    try {
      for await (const part of stream(`stream?timeout=${SILENCE_SECONDS}`, question, { signal })) {
        if (!current.subscription) emit("changed");
        current = withPart(current, part);
        setTurn(current);
      }
      if (!current.answer) throw new Error("The connection ended before the answer did.");
    } catch (error) {
      setTurn();
      if (!signal.aborted) throw error;
    }
  });
  const stop = async (call) => {
    try {
      const { withdrawn, routing } = await call("cancel", { artifact: { producer: caller.agent, id: turn.id } });
      if (withdrawn.length) return `Stopped. It was taken back from ${withdrawn.join(", ")}.`;
      return routing ? "It is still being routed, and will be cancelled after that." : "No team was working on it any more.";
    } finally {
      reading.current.abort();
    }
  };
  return { thread, turn, asking, stop };
}

function Form({ talking: { thread, asking, stop }, groups, group, type }) {
  const draftName = `thread ${thread}`;
  const [draft] = useState(() => readDraft(draftName) ?? "");
  const [chosen, setChosen] = useState(() => groups.find(({ name }) => name === group) ?? groups[0]);
  const form = useRef();
  useEffect(() => form.current.elements.text.focus(), []);
  const types = chosen.types ?? [type ?? "Message"];
  const optionsOf = (names) => Object.fromEntries(names.map((name) => [name, name]));
  const send = async (values) => {
    if (asking.busy || !values.text.trim()) return;
    const field = form.current.elements.text;
    field.value = "";
    dropDraft(draftName);
    const { error } = await asking.run({ type: types[0], ...values });
    if (!error || ASKED.includes(error.code) || field.value) return;
    field.value = values.text;
    keepDraft(draftName, values.text);
  };
  const sendOnEnter = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.current.requestSubmit();
  };
  return html`
    <form ref=${form} id="composer" class="stack" onSubmit=${submitting(send)}>
      <${Problem} error=${asking.error} />
      <${Field} label="Message" name="text" rows="2" dir="auto" value=${draft} hint="Enter sends it to the group's real agents. Shift+Enter starts a new line."
        onKeyDown=${sendOnEnter} onInput=${(event) => keepDraft(draftName, event.target.value)} />
      <div class="filters">
        <${Field} label="Group" name="group" value=${chosen.name} options=${optionsOf(groups.map(({ name }) => name))}
          onChange=${(event) => setChosen(groups.find(({ name }) => name === event.target.value))} />
        ${types.length > 1 && html`<${Field} key=${chosen.name} label="Type" name="type" value=${types.includes(type) ? type : types[0]} options=${optionsOf(types)} />`}
        <${Button} type="submit" tone="primary" off=${asking.busy}>Send<//>
        <${Action} off=${!asking.busy} run=${stop}>Stop<//>
      </div>
    </form>`;
}

export function Composer(props) {
  const { data, error } = useQuery((call) => call("groups", {}), [], 0);
  return data?.groups.length ? html`<${Form} ...${props} groups=${data.groups} />` : html`<${Problem} error=${error} />`;
}
