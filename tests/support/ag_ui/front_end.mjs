// Front ends made of the makers' own client. Each line of input is a command, and each line of output what one saw.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const agents = new Map();
const tell = (name, news) => console.log(JSON.stringify({ name, ...news }));

for await (const line of createInterface({ input: process.stdin })) {
  const { name, open, add, run, abort } = JSON.parse(line);
  if (open) agents.set(name, new HttpAgent(open));
  const agent = agents.get(name);
  if (add) agent.addMessages(add);
  if (abort) agent.abortRun();
  if (!run) continue;
  const warnings = [];
  console.warn = (...words) => warnings.push(words.join(" "));
  console.error = () => {}; // The error is reported below.
  const subscriber = {
    onEvent: ({ event }) => tell(name, { event }),
    onMessagesChanged: ({ messages }) => tell(name, { messages }),
  };
  agent.runAgent(run, subscriber).then(
    ({ result }) => tell(name, { done: { result, warnings } }),
    (error) => tell(name, { done: { error: error.message, status: error.status, warnings } }),
  );
}
