// A group member in Node.js, with `covey member` as its sidecar. Each member answers requests, and asks
// every newcomer for its process id. Usage: node sidecar.mjs NAME [STACK], with covey on the PATH.
/* eslint-env node */
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const [name, stack = "udp"] = process.argv.slice(2);
const group = ["--cluster", "example", "--name", name, "--stack", stack];
const covey = spawn("covey", ["member", "--json", "--commands", ...group], { stdio: ["pipe", "pipe", "inherit"] });
covey.on("exit", (status) => process.exit(status ?? 1));

const say = (command) => covey.stdin.write(JSON.stringify(command) + "\n");
const waiting = new Map();
let lastId = 0;

function request(to, data) {
  say({ op: "request", to, data, id: ++lastId });
  return new Promise((resolve, reject) => waiting.set(lastId, { resolve, reject }));
}

function settle(event) {
  const { resolve, reject } = waiting.get(event.id);
  waiting.delete(event.id);
  event.event === "reply" ? resolve(event.data) : reject(new Error(event.text));
}

function greet(member) {
  request(member, "pid?").then((pid) => console.log(`${member} is process ${pid}`), console.error);
}

for await (const line of createInterface({ input: covey.stdout })) {
  const event = JSON.parse(line);
  if (waiting.has(event.id) && event.event !== "view") settle(event);
  else if (event.event === "view") event.joined.filter((member) => member !== name).forEach(greet);
  else if (event.reply_to) say({ op: "reply", reply_to: event.reply_to, data: String(process.pid) });
  else if (event.event === "elected") console.log("this member leads");
  else if (event.event === "error") console.error(event.text);
}
