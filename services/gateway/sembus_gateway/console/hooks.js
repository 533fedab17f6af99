// Reading from the bus again and again, acting on it once, and keeping rows still meanwhile.

import { call, emit, events } from "./api.js";
import { asOutcomeOfWrite } from "./errors.js";
import { useEffect, useLayoutEffect, useRef, useState } from "./view.js";

const PASSING = ["unavailable", "overloaded"];

const callUntil = (signal) => (path, body, options) => call(path, body, { ...options, signal });

export function useEvent(name, listener, target = events) {
  const latest = useRef();
  latest.current = listener;
  useLayoutEffect(() => {
    const hear = (event) => latest.current(event);
    target.addEventListener(name, hear);
    return () => target.removeEventListener(name, hear);
  }, [name]);
}

// `load(call)` runs whenever `inputs` change, and unless `every` is 0, after each action and each pause of so many seconds.
export function useQuery(load, inputs = [], every = 2) {
  const key = JSON.stringify(inputs);
  const [state, setState] = useState({});
  const [round, setRound] = useState(0);
  const again = () => setRound((count) => count + 1);
  useEvent("changed", () => every && again());
  useEvent("visibilitychange", () => every && !document.hidden && again(), document);
  useEffect(() => {
    const leaving = new AbortController();
    const started = Date.now();
    let timer;
    const settle = (next, failed) => {
      if (leaving.signal.aborted) return;
      setState(next);
      // A slow request is repeated less often, so that an open page never keeps a service busy.
      const pause = Math.max(1000 * every, Math.min(4 * (Date.now() - started), 30_000));
      if (every) timer = setTimeout(() => document.hidden || again(), failed ? 1000 * every : pause);
    };
    load(callUntil(leaving.signal)).then(
      (data) => settle({ key, data, time: new Date() }),
      (error) => settle((old) => ({ ...(old.key === key && PASSING.includes(error.code) && old), key, error }), true),
    );
    return () => {
      leaving.abort();
      clearTimeout(timer);
    };
  }, [key, round]);
  return state.key === key ? state : {};
}

// `run(...given)` calls `action(call, ...given)`, one run at a time. The last run's result or error goes when the next starts.
// `withdraw()` hangs up, at which the bus drops a request that has not begun.
export function useAction(action, { onlyReads = false } = {}) {
  const [state, setState] = useState({});
  const running = useRef(null);
  const run = async (...given) => {
    if (running.current) return {};
    running.current = new AbortController();
    const { signal } = running.current;
    setState({ busy: true });
    let outcome;
    try {
      outcome = { data: await action(callUntil(signal), ...given) };
    } catch (error) {
      outcome = signal.aborted ? {} : { error: onlyReads ? error : asOutcomeOfWrite(error) };
    }
    running.current = null;
    setState(outcome);
    if (!onlyReads) emit("changed");
    return outcome;
  };
  const withdraw = () => {
    running.current?.abort();
    return Boolean(running.current);
  };
  return { ...state, run, withdraw, clear: () => running.current || setState({}) };
}

// While `held`, the same rows stay in the same order, each with its latest content. One that has left is `gone`.
export function useSteady(latest, keyOf, held = true) {
  const shown = useRef([]);
  const [, redraw] = useState();
  const byKey = new Map(latest.map((row) => [keyOf(row), row]));
  const still = held && shown.current.length;
  shown.current = still ? shown.current.map((row) => byKey.get(keyOf(row)) ?? { ...row, gone: true }) : latest;
  const known = new Set(shown.current.map(keyOf));
  const release = () => {
    shown.current = [];
    redraw({});
  };
  return { rows: shown.current, waiting: latest.filter((row) => !known.has(keyOf(row))), release };
}
