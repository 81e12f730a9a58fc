// A client of the TypeScript SDK, 1.x or 2.x, that answers a server's questions. It prints the result of each call.
const [sdkName, box, calls] = process.argv.slice(2);
const modern = sdkName === "typescript-2";
const modules = modern ? ["client", "client/stdio"] : ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/types.js"];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)))));

const capabilities = { sampling: {}, elicitation: { form: {}, url: {} }, roots: {} };
const negotiation = modern ? { versionNegotiation: { mode: "auto" } } : {};
const client = new sdk.Client({ name: "answerer", version: "1" }, { capabilities, ...negotiation });
const answer = (method, schema, handler) => client.setRequestHandler(modern ? method : schema, handler);

answer("roots/list", sdk.ListRootsRequestSchema, () => ({ roots: [{ uri: "file:///the-root" }] }));
answer("elicitation/create", sdk.ElicitRequestSchema, ({ params }) =>
  params.mode === "url" ? { action: "accept" } : { action: "accept", content: { name: "Ada" } },
);
answer("sampling/createMessage", sdk.CreateMessageRequestSchema, () => ({
  role: "assistant",
  model: "scripted",
  content: { type: "text", text: "the sample" },
}));

await client.connect(new sdk.StdioClientTransport({ command: box, args: ["mcp", "serve"], env: process.env }));
for (const call of JSON.parse(calls)) console.log(JSON.stringify(await client.callTool(call)));
await client.close();
