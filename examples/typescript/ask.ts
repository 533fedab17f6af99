// Ask the group "helpdesk", and print the answer as it is written: node dist/ask.js "I was charged twice"
import { EventSourceParserStream } from "eventsource-parser/stream";
import { connect, type Schemas } from "./bus.js";

const { data: body } = await connect("ts-asker").POST("/v1/stream", {
  body: { type: "HelpRequest", payload: { text: process.argv[2] }, thread: "example" },
  parseAs: "stream",
});

let source = "";
for await (const event of body!.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream())) {
  if (event.event === "error") {
    const failure: Schemas["Failure"] = JSON.parse(event.data);
    throw new Error(`${failure.code}: ${failure.message}`);
  }
  const part: Schemas["Part"] = JSON.parse(event.data);
  // A new attempt or another member starts the answer again.
  if (source !== `${part.subscription} ${part.attempt}`) process.stdout.write(`${source && "\n"}${part.subscription}: `);
  source = `${part.subscription} ${part.attempt}`;
  process.stdout.write(part.text);
}
console.log();
