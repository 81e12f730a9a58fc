// Subscribes to a resource with the TypeScript SDK's client, calls a tool, and prints the first update and log message.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

const [uri, name, command, ...args] = process.argv.slice(2);
const client = new Client({ name: "listener", version: "1" });
const first = (schema) => new Promise((resolve) => client.setNotificationHandler(schema, ({ params }) => resolve(params)));
const news = [first(types.ResourceUpdatedNotificationSchema), first(types.LoggingMessageNotificationSchema)];

await client.connect(new StdioClientTransport({ command, args, env: process.env }));
await client.setLoggingLevel("debug");
await client.subscribeResource({ uri });
await client.callTool({ name, arguments: {} });
console.log(JSON.stringify(await Promise.all(news)));
await client.close();
