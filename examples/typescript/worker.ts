// A member of the group "helpdesk" that streams its answers, over HTTP alone.
// With a bus running (`sembus up`) and Node.js 20 or newer: npm install && npm run build && node dist/worker.js
import { setTimeout as sleep } from "node:timers/promises";
import { connect, type Schemas } from "./bus.js";

const ACK_WAIT_SECONDS = 10;

const bus = connect("ts-worker");
const name = "refunds";
const params = { path: { name } };

// Stands for a language model.
async function* model(question: string, signal: AbortSignal) {
  for (const word of `We are looking into this: ${question}`.split(/(?= )/)) {
    yield await sleep(20, word, { signal });
  }
}

async function answer({ ack, attempt, artifact }: Schemas["Delivery"], signal: AbortSignal) {
  const question = artifact.payload.text;
  if (typeof question !== "string") {
    await bus.POST("/v1/subscriptions/{name}/decline", { params, body: { ack, reason: "it has no text" } });
    return;
  }
  const parts: string[] = [];
  for await (const text of model(question, signal)) {
    await bus.POST("/v1/subscriptions/{name}/send", { params, body: { ack, attempt, index: parts.length, text } });
    parts.push(text);
  }
  await bus.POST("/v1/subscriptions/{name}/reply", { params, body: { ack, payload: parts.join("") } });
  await bus.POST("/v1/subscriptions/{name}/ack", { params, body: { acks: [ack] } });
}

async function handle(delivery: Schemas["Delivery"]) {
  const { ack } = delivery;
  const cancelled = new AbortController();

  // Keeps the delivery from another worker, and hears whether the asker has cancelled.
  async function keepAlive() {
    const { data } = await bus.POST("/v1/subscriptions/{name}/keep-alive", { params, body: { acks: [ack] } });
    if (data?.cancelled.includes(ack)) cancelled.abort();
  }

  const timer = setInterval(() => keepAlive().catch(console.error), (ACK_WAIT_SECONDS * 1000) / 4);
  try {
    await answer(delivery, cancelled.signal);
  } catch (error) {
    if (cancelled.signal.aborted) return;
    await bus.POST("/v1/subscriptions/{name}/fail", { params, body: { ack, error: String(error).slice(0, 500) } });
  } finally {
    clearInterval(timer);
  }
}

const description = "Handles refunds, invoices and charges.";
await bus.POST("/v1/subscriptions", {
  body: { name, type: ["HelpRequest"], group: "helpdesk", description, ack_wait: ACK_WAIT_SECONDS },
});
console.log("ready");

while (true) {
  try {
    const { data } = await bus.POST("/v1/subscriptions/{name}/fetch", { params, body: { batch: 1, timeout: 30 } });
    // The cast is for openapi-fetch, which widens the pair `passage.lines` to a list.
    for (const delivery of data!.deliveries as Schemas["Delivery"][]) await handle(delivery);
  } catch (error) {
    console.error(error); // the gateway may be restarting, and what was not acknowledged comes again
    await sleep(1000);
  }
}
