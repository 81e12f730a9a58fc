// Stands between the conformance suite and box. The suite can send no token, and knows its fixtures by their bare
// names, so this adds the token, puts the server's name into requests, and takes it out of lists. All else passes as it is.
import { createServer, request } from "node:http";
import { text } from "node:stream/consumers";

const [url, token, hosted] = process.argv.slice(2);

// The fixtures that ask the client something are on a server of their own.
const ASKING = /(^|"name":\s*")(test_(sampling|elicitation|streaming_elicitation|input_required|missing_capability))/;

const asOffered = (words) =>
  words
    .replace(ASKING, "$1asking__$2")
    .replace(/(^|"name":\s*")(test_|json_schema_)/, `$1${hosted}__$2`)
    .replace(/(^|"uri":\s*")(test:\/\/watched)/, `$1box://${hosted}/$2`);

async function passList(reply, outgoing) {
  const body = (await text(reply)).replaceAll(`"${hosted}__`, '"').replaceAll('"asking__', '"');
  outgoing.writeHead(reply.statusCode, { ...reply.headers, "content-length": Buffer.byteLength(body) }).end(body);
}

const server = createServer(async (incoming, outgoing) => {
  const body = asOffered(await text(incoming));
  const headers = { ...incoming.headers, authorization: `Bearer ${token}` };
  if (headers["content-length"]) headers["content-length"] = Buffer.byteLength(body);
  if (headers["mcp-name"]) headers["mcp-name"] = asOffered(headers["mcp-name"]);
  for (const name of ["host", "origin"]) {
    if (headers[name]) headers[name] = headers[name].replace(`:${server.address().port}`, `:${new URL(url).port}`);
  }
  const onward = request(url, { method: incoming.method, headers, agent: false }, (reply) => {
    if (body.includes('"tools/list"') && reply.headers["content-length"]) return passList(reply, outgoing);
    outgoing.writeHead(reply.statusCode, reply.headers).flushHeaders();
    reply.on("error", () => outgoing.destroy()).pipe(outgoing);
  });
  onward.on("error", () => outgoing.destroy()).end(body);
  outgoing.on("close", () => onward.destroy());
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/mcp`));
