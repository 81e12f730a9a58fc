// The official TypeScript SDK's client, 1.x or 2.x. Each line of stdin is [verb, parameters], and gets a line in reply.
import { createInterface } from "node:readline";

const modern = process.argv[2] === "typescript-2";
const target = JSON.parse(process.argv[3]);
const modules = modern
  ? ["client", "client/stdio"]
  : ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)))));

const transport = target.url
  ? new sdk.StreamableHTTPClientTransport(new URL(target.url), {
      requestInit: { headers: { Authorization: `Bearer ${target.token}` } },
    })
  : new sdk.StdioClientTransport({ command: target.command[0], args: target.command.slice(1), env: process.env });

// 1.x tells only its transport which version was agreed.
let version;
const setVersion = transport.setProtocolVersion?.bind(transport);
transport.setProtocolVersion = (agreed) => {
  version = agreed;
  setVersion?.(agreed);
};

const client = new sdk.Client({ name: "test", version: "1" }, modern ? { versionNegotiation: { mode: "auto" } } : {});
await client.connect(transport);
// The SDK drops progress that it reads together with the result, so each message gets a turn of its own.
const take = transport.onmessage;
transport.onmessage = (...message) => setImmediate(take, ...message);
console.log(JSON.stringify(modern ? client.getNegotiatedProtocolVersion() : version));

async function call(parameters, signal) {
  const progress = [];
  const options = { signal, onprogress: (step) => progress.push(step.progress) };
  const result = await (modern ? client.callTool(parameters, options) : client.callTool(parameters, undefined, options));
  return { ...result, progress };
}

const begun = new AbortController();
const orders = {
  list: () => client.listTools(),
  read: (parameters) => client.readResource(parameters),
  call,
  begin: (parameters) => void call(parameters, begun.signal).catch(() => {}),
  cancel: () => begun.abort(),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [verb, parameters] = JSON.parse(line);
  console.log(JSON.stringify((await orders[verb](parameters)) ?? null));
}
await client.close();
