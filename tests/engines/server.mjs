// A model server for the rules of engines: `server.mjs HOST PORT FOLDER UPSTREAM`.
// It adds its pid to FOLDER/starts, and lists the model `tiny` unless FOLDER/loading exists. UPSTREAM answers the rest.
// While FOLDER/hung.PID exists, it answers nothing. If FOLDER/fleeting does, it answers once and crashes.
import { appendFileSync, existsSync, rmSync } from "node:fs";
import { createServer, request } from "node:http";

const [host, port, folder, upstream] = process.argv.slice(2);
if (existsSync(`${folder}/broken`)) {
  console.log("the weights are damaged");
  process.exit(7);
}
process.on("SIGUSR2", () => console.log("error: device lost"));
const server = createServer((asked, reply) => {
  if (existsSync(`${folder}/hung.${process.pid}`)) {
    return;
  }
  if (existsSync(`${folder}/fleeting`)) {
    rmSync(`${folder}/fleeting`);
    process.exitCode = 7;
    server.close();
  }
  if (asked.url === "/v1/models") {
    reply.end(JSON.stringify({ data: [{ id: existsSync(`${folder}/loading`) ? "another" : "tiny" }] }));
    return;
  }
  const passed = request(upstream + asked.url, { method: asked.method, headers: asked.headers }, (answer) =>
    answer.pipe(reply.writeHead(answer.statusCode, answer.headers)),
  );
  asked.pipe(passed);
}).listen(port, host, () => appendFileSync(`${folder}/starts`, `${process.pid}\n`));
