// A conversation through the official JavaScript client. It prints what it saw, as JSON.
// With a task's id after the URL, it only gets that task.
import { Message, TaskState } from "@a2a-js/sdk";
import { ClientFactory } from "@a2a-js/sdk/client";

const [url, taskId] = process.argv.slice(2);
const client = await new ClientFactory().createFromUrl(url);
const textOf = (artifact) => artifact.parts.map((part) => part.content.value).join("");

async function say(text, contextId, cancels = false) {
  const message = Message.fromJSON({ messageId: crypto.randomUUID(), role: "ROLE_USER", contextId, parts: [{ text }] });
  const seen = { text: "", chunks: 0 };
  for await (const { payload } of client.sendMessageStream({ message })) {
    const event = payload.value;
    if (payload.$case === "task") Object.assign(seen, { id: event.id, contextId: event.contextId });
    if (payload.$case === "statusUpdate") seen.state = TaskState[event.status.state];
    if (payload.$case === "artifactUpdate") {
      seen.text = (event.append ? seen.text : "") + textOf(event.artifact);
      if (++seen.chunks === 1 && cancels) await client.cancelTask({ id: seen.id });
    }
  }
  return seen;
}

if (taskId) {
  const task = await client.getTask({ id: taskId });
  console.log(JSON.stringify(textOf(task.artifacts[0])));
} else {
  const turns = [];
  for (const text of JSON.parse(process.env.TURNS)) {
    turns.push(await say(text, turns[0]?.contextId, text.includes("take your time")));
  }
  console.log(JSON.stringify(turns));
}
