// A typed client of the gateway. `npm run build` makes api.d.ts from a running gateway's /openapi.json.
import createClient from "openapi-fetch";
import type { components, paths } from "./api.js";

export type Schemas = components["schemas"];

export function connect(agent: string) {
  const token = process.env.SEMBUS_PASSWORD;
  const client = createClient<paths>({
    baseUrl: process.env.SEMBUS_HTTP_URL ?? "http://127.0.0.1:8470",
    headers: token ? { Authorization: `Bearer ${token}` } : { "Sembus-Agent": process.env.SEMBUS_AGENT ?? agent },
  });
  client.use({
    async onResponse({ response }) {
      if (response.ok) return;
      const failure = (await response.json()) as Schemas["Failure"];
      throw new Error(`${failure.code}: ${failure.message}`);
    },
  });
  return client;
}
