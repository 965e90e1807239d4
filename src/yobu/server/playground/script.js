// Text from users, tools and the model only ever goes into text nodes, so none of it can become markup.
const $ = (id) => document.getElementById(id);
const SOURCES = {
  cached: "Its KV was already in the cache",
  read: "The model read it in this turn",
  forced: "The grammar allowed nothing else",
  drafted: "Guessed ahead, and confirmed by the model",
  sampled: "Chosen from a pass of its own",
};

let history = [];
let running = null; // the AbortController of the turn in progress
let awaited = null; // the form for results that the last reply waits for

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function complain(message) {
  $("error").textContent = message ?? "";
  $("error").hidden = !message;
}

async function ask(path, options = {}) {
  const key = $("key").value.trim();
  const response = await fetch(path, { ...options, headers: key ? { Authorization: `Bearer ${key}` } : {} });
  if (response.status === 401) {
    $("key").focus();
    throw new Error(key ? "That API key is wrong." : "This server needs an API key. Enter it at the top.");
  }
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const frames = (rest + read.value).split("\n\n");
    rest = frames.pop();
    for (const frame of frames) if (frame.startsWith("data: ")) yield JSON.parse(frame.slice(6));
  }
}

function requestBody(messages) {
  let tools;
  try {
    tools = JSON.parse($("tools").value.trim() || "[]");
  } catch (error) {
    throw new Error(`The tools are not valid JSON: ${error.message}`);
  }
  const system = $("system").value ? [{ role: "system", content: $("system").value }] : [];
  return JSON.stringify({
    messages: [...system, ...messages],
    tools: [tools].flat(),
    tool_choice: $("choice").value,
    tool_search: $("search").checked,
    temperature: $("temperature").valueAsNumber, // an empty field becomes null, which means the default
    max_tokens: $("limit").valueAsNumber,
  });
}

// The right-hand panel

function token({ text, source, logprob }) {
  const chance = logprob == null ? "" : `, p = ${Math.exp(logprob).toFixed(3)}`;
  return element("span", { className: source, title: source + chance }, text);
}

function drawTokens(name, tokens, sources) {
  const all = new DocumentFragment();
  for (const each of tokens) all.append(token(each));
  $(name).replaceChildren(all);
  $(name).scrollTop = $(name).scrollHeight;
  const count = (source) => tokens.filter((each) => each.source === source).length;
  const entry = (source) => element("span", { className: source, title: SOURCES[source] }, `${source} ${count(source)}`);
  $(`${name}-legend`).replaceChildren(...sources.map(entry));
}

function inspect({ card, prompt = [], output = [], completion, timing } = {}) {
  document.querySelector(".shown")?.classList.remove("shown");
  card?.classList.add("shown");
  const cached = completion?.usage.prompt_tokens_details.cached_tokens ?? 0;
  const source = (index) => (!completion ? "" : index < cached ? "cached" : "read");
  drawTokens("prompt", prompt.map((text, index) => ({ text, source: source(index) })), ["cached", "read"]);
  drawTokens("output", output, ["forced", "drafted", "sampled"]);
  const milliseconds = (seconds) => `${Math.round(seconds * 1000).toLocaleString("en")} ms`;
  const figures = {
    "First token": timing && milliseconds(timing.first_token),
    "Whole turn": timing && milliseconds(timing.total),
    "Tokens in, out": completion && `${completion.usage.prompt_tokens}, ${completion.usage.completion_tokens}`,
    "Tools shown": completion && String(completion.tools_shown?.length ?? 0),
  };
  const figure = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value ?? "–"));
  $("figures").replaceChildren(...Object.entries(figures).map(figure));
  $("figures").lastChild.title = completion?.tools_shown?.join(", ") ?? "";
}

// The conversation

function resultsForm(calls) {
  const inputs = calls.map((call) => element("input", { placeholder: "Result", ariaLabel: `Result of ${call.function.name}` }));
  const rows = calls.map(({ function: { name, arguments: text }, confidence }, index) => {
    const row = element("div", { className: "call" }, element("code", {}, element("b", {}, name), " ", text));
    if (confidence != null) {
      const meter = element("meter", { value: confidence, low: 0.5, high: 0.8, optimum: 1 });
      row.append(element("span", { className: "confidence" }, meter, `confidence ${(confidence * 100).toFixed(1)}%`));
    }
    row.append(inputs[index]);
    return row;
  });
  const form = element("form", {}, ...rows, element("button", { className: "primary" }, "Send results"));
  form.onsubmit = async (event) => {
    event.preventDefault();
    const results = calls.map((call, index) => ({ role: "tool", tool_call_id: call.id, content: inputs[index].value }));
    const lock = (locked) => {
      for (const input of inputs) input.readOnly = locked;
      form.lastChild.hidden = locked;
    };
    if (running || awaited !== form) return;
    lock(true);
    if (!(await takeTurn(results))) lock(false);
  };
  return form;
}

/** Answers `added`. They join the history only if the turn finishes, so a failed one can simply be sent again. */
async function takeTurn(added) {
  const [reasoning, text] = [element("p", { className: "reasoning" }), element("p")];
  const turn = { card: element("article", { className: "assistant" }, reasoning, text), output: [] };
  const controller = (running = new AbortController());
  [$("send").hidden, $("stop").hidden] = [true, false];
  complain(null);
  $("messages").append(turn.card);
  try {
    const body = requestBody([...history, ...added]);
    for await (const event of events(await ask("playground/turn", { method: "POST", body, signal: controller.signal }))) {
      if (event.error) throw new Error(event.error.message);
      if (event.type === "start") inspect(Object.assign(turn, { prompt: event.tokens }));
      if (event.type === "tokens") {
        turn.output.push(...event.tokens);
        $("output").append(...event.tokens.map(token));
      }
      if (event.type === "text") text.append(event.text);
      if (event.type === "reasoning") reasoning.append(event.text);
      if (event.type === "done") Object.assign(turn, event);
      $("messages").scrollTop = $("messages").scrollHeight;
    }
    if (!turn.completion) throw new Error("The connection closed before the reply was finished.");
  } catch (error) {
    turn.card.remove();
    if (!controller.signal.aborted) complain(error.message);
    return false;
  } finally {
    running = null;
    [$("send").hidden, $("stop").hidden] = [false, true];
  }
  const { message, finish_reason } = turn.completion.choices[0];
  history.push(...added, message);
  if (finish_reason === "length") turn.card.append(element("p", { className: "note" }, "Cut off by the token limit."));
  awaited = message.tool_calls ? turn.card.appendChild(resultsForm(message.tool_calls)) : null;
  turn.card.onclick = () => turn.card.classList.contains("shown") || inspect(turn);
  inspect(turn);
  $("messages").scrollTop = $("messages").scrollHeight;
  (awaited?.querySelector("input") ?? $("input")).focus();
  return true;
}

$("composer").onsubmit = async (event) => {
  event.preventDefault();
  const content = $("input").value;
  if (running || !content.trim()) return;
  if (awaited) return complain("The model waits for its results. Send them, or clear the conversation.");
  const card = $("messages").appendChild(element("article", { className: "user" }, content));
  $("input").value = "";
  if (!(await takeTurn([{ role: "user", content }]))) {
    card.remove();
    $("input").value ||= content;
  }
};
$("input").onkeydown = (event) => {
  // Enter also confirms a conversion in Japanese, Chinese and Korean input methods; Safari marks that only by 229.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  event.preventDefault();
  $("composer").requestSubmit();
};
$("stop").onclick = () => running?.abort();
$("clear").onclick = () => {
  running?.abort();
  [history, awaited] = [[], null];
  $("messages").replaceChildren();
  complain(null);
  inspect();
};

async function connect() {
  try {
    const [model] = (await (await ask("v1/models")).json()).data;
    $("model").textContent = `${model.id} · context ${model.max_model_len.toLocaleString("en")}`;
    complain(null);
  } catch (error) {
    complain(error.message);
  }
}
$("key").onchange = connect;
inspect();
connect();
