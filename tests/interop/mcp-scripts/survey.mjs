// Prints all that a stdio server offers the TypeScript SDK's client: its lists, and the answer to a use of each item.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

const [command, ...args] = process.argv.slice(2);
const throughBox = args.includes("serve");
const capabilities = { sampling: {}, elicitation: { form: {}, url: {} }, roots: {} };
const client = new Client({ name: "survey", version: "1" }, { capabilities });
client.setRequestHandler(types.ListRootsRequestSchema, () => ({ roots: [] }));
client.setRequestHandler(types.ElicitRequestSchema, () => ({ action: "accept", content: { interpretation: "sandy" } }));
await client.connect(new StdioClientTransport({ command, args, env: process.env }));

async function all(list, member) {
  const items = [];
  let cursor;
  do {
    const page = await client[list]({ cursor });
    items.push(...page[member]);
    cursor = page.nextCursor;
  } while (cursor);
  // box's own tools and its skills' template are not the server's.
  const hosted = ({ name }) => (member === "tools" ? name.includes("__") : name !== "skill-file");
  return throughBox ? items.filter(hosted) : items;
}

const resources = await all("listResources", "resources");
const templates = await all("listResourceTemplates", "resourceTemplates");
const prompts = await all("listPrompts", "prompts");
const tools = await all("listTools", "tools");
const values = { city: "Oslo", department: "Sales", name: "Eve", resourceType: "Text", resourceId: "2" };
const uses = [];
const read = async (uri) => uses.push(await client.readResource({ uri }));
const complete = async (ref, name) =>
  uses.push(await client.complete({ ref, argument: { name, value: "" }, context: { arguments: values } }));

for (const { uri } of resources) await read(uri);
for (const { uriTemplate } of templates) {
  await read(uriTemplate.replace("{resourceId}", "3"));
  await complete({ type: "ref/resource", uri: uriTemplate }, "resourceId");
}
for (const prompt of prompts) {
  uses.push(await client.getPrompt({ name: prompt.name, arguments: values }));
  for (const { name } of prompt.arguments ?? []) await complete({ type: "ref/prompt", name: prompt.name }, name);
}
for (const { name } of tools.filter(({ name }) => name.includes("get-resource-"))) {
  const result = await client.callTool({ name, arguments: {} });
  uses.push(result);
  for (const block of result.content) if (block.type !== "text") await read((block.resource ?? block).uri);
}
const research = { name: "it__simulate-research-query", arguments: { topic: "boxes", ambiguous: true } };
const task = throughBox ? await client.callTool(research) : null;
const greeting = { capabilities: client.getServerCapabilities(), instructions: client.getInstructions() };
console.log(JSON.stringify({ ...greeting, resources, templates, prompts, tools, uses, task }));
await client.close();
