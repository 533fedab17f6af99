// Subscribe by meaning, publish and consume, with the official NATS client and nothing of sembus.
// With a bus running (`sembus up`) and Node.js 20.15 or newer: npm install && node tickets.js
import { crc32 } from "node:zlib";
import { jetstream } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";

const agent = process.env.SEMBUS_AGENT ?? "node";
const pass = process.env.SEMBUS_PASSWORD;
const nats = await connect({
  servers: process.env.SEMBUS_URL ?? "nats://127.0.0.1:4222",
  // On a bus with passwords, an agent gets replies only under its own prefix.
  inboxPrefix: `_INBOX.${agent}`,
  ...(pass && { user: agent, pass }),
});
const streams = jetstream(nats);

const subscription = { name: "security", type: "NodeTicket", semantic_match: "security vulnerability" };
const reply = await nats.request(`sembus.api.router.subscribe.${agent}`, JSON.stringify(subscription), { timeout: 10_000 });
if (reply.headers?.has("Nats-Service-Error-Code")) throw new Error(reply.json().message);

for (const message of ["What time is lunch?", "Hackers exploited a security hole in the login page"]) {
  await streams.publish(`sembus.publish.${agent}.NodeTicket`, JSON.stringify({ message }));
}

// The router has made the consumer. An agent's deliveries are spread over eight streams, by name.
const consumer = await streams.consumers.get(`sembus~deliveries~${agent}~${crc32(subscription.name) % 8}`, subscription.name);
const message = await consumer.next({ expires: 30_000 });
const { score, artifact } = message.json();
console.log(score.toFixed(2), artifact.payload.message);
await message.ackAck();
await nats.close();
