const TOOLS = ["bash", "read", "write", "edit", "multiedit", "apply_patch"];
const FORMER_NAMES = { shell: "bash", patch: "apply_patch" };
const BEFORE_A_BRIEF = "You are a subagent spawned by another session.\n";

// What both versions tell Backstory about the sessions of one folder.
const conversations = (directory, parentOf) => {
  const roots = new Map();
  const afterCompaction = new Map();
  const rootOf = async (id) => {
    if (!roots.has(id)) {
      const parent = await parentOf(id).catch(() => undefined);
      roots.set(id, parent ? await rootOf(parent) : id);
    }
    return roots.get(id);
  };
  const tell = async (name, id, more) => {
    const root = await rootOf(id);
    const database = process.env.OPENCODE_DB;
    const where = { session_id: root, transcript_path: database && `${database}/${root}`, cwd: directory };
    return ask({ hook_event_name: name, agent_id: root === id ? "" : id, ...where, ...more });
  };
  const call = (name, id, tool, input, error) =>
    TOOLS.includes(tool) ? tell(name, id, { tool_name: tool, tool_input: input, error }) : {};

  return {
    prompted: async (id, prompt) => {
      if ((await rootOf(id)) !== id) return tell("SubagentStart", id, { brief: prompt.replace(BEFORE_A_BRIEF, "") });
      const earlier = await afterCompaction.get(id);
      afterCompaction.delete(id);
      const answer = await tell("Prompt", id, { prompt });
      return { ...answer, context: [earlier?.context, answer.context].filter(Boolean).join("\n") };
    },
    stopped: (id) => tell("Stop", id),
    compacted: async (id) => (await rootOf(id)) === id && afterCompaction.set(id, tell("Compacted", id)),
    beforeCall: async (id, tool, input) => {
      const { denial } = tool === "read" ? {} : await call("BeforeTool", id, tool, input);
      if (denial) throw new Error(denial);
    },
    afterCall: async (id, tool, input, exit, output) =>
      (await call("AfterTool", id, tool, input, exit ? `Exit code ${exit}\n${output}` : "")).context,
  };
};

const version1 = async ({ client, directory }) => {
  const memory = conversations(directory, async (id) => (await client.session.get({ path: { id } })).data.parentID);

  return {
    config: async (config) => {
      config.mcp = { backstory: { type: "local", command: MCP }, ...config.mcp };
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "session.idle") await memory.stopped(properties.sessionID);
      if (type === "session.compacted") await memory.compacted(properties.sessionID);
    },
    "command.execute.before": async ({ command, arguments: given }, { parts }) => {
      // The text is the command's template, and must not pass for the user's words.
      for (const part of parts.filter((part) => part.type === "text"))
        part.metadata = { ...part.metadata, backstoryTyped: `/${command} ${given ?? ""}`.trim() };
    },
    "chat.message": async ({ sessionID }, { message, parts }) => {
      if (!parts.length) return;
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      const prompt = typed.map((part) => part.metadata?.backstoryTyped ?? part.text).join("\n\n");
      const { context: text, notice } = await memory.prompted(sessionID, prompt);
      // Parts are sorted by their ids.
      if (text) parts.push({ id: `${parts.at(-1).id}b`, sessionID, messageID: message.id, type: "text", text, synthetic: true });
      if (notice) client.tui.showToast({ body: { message: notice, variant: "info" } }).catch(() => {});
    },
    "tool.execute.before": ({ tool, sessionID }, { args }) => memory.beforeCall(sessionID, tool, args),
    "tool.execute.after": async ({ tool, sessionID, args }, result) => {
      const context = await memory.afterCall(sessionID, tool, args, result?.metadata?.exit, result?.output);
      if (context) result.output += `\n\n${context}`;
    },
  };
};

const version2 = async ({ session, tool, mcp, event, location }) => {
  // Version 1 calls this too, with none of these.
  if (!session?.hook) return;
  const memory = conversations(location.directory, async (sessionID) => (await session.get({ sessionID })).parentID);
  const named = (call) => FORMER_NAMES[call.tool] ?? call.tool;

  await mcp.transform((servers) => {
    // In code mode the model would have to search for the tools first.
    if (!servers.get("backstory")) servers.set("backstory", { type: "local", command: MCP, codemode: false });
  });
  await session.hook("prompt", async (input) => {
    const isTheClients = input.metadata?.schedule || input.metadata?.source;
    const { context, typed } = await memory.prompted(input.sessionID, isTheClients ? "" : input.prompt.text);
    // Metadata is stored with the message and is not shown as part of it.
    if (context) input.metadata = { ...input.metadata, backstoryContext: context };
    if (typed) input.metadata = { ...input.metadata, backstoryTyped: typed };
  });
  await session.hook("context", (request) => {
    for (const message of request.messages)
      if (message.metadata?.backstoryContext) message.content.push({ type: "text", text: message.metadata.backstoryContext });
  });
  await tool.hook("execute.before", (call) => memory.beforeCall(call.sessionID, named(call), call.input));
  await tool.hook("execute.after", async (call) => {
    if (call.status !== "completed") return;
    const { content = [], metadata } = call.result;
    const parts = typeof content === "string" ? [{ type: "text", text: content }] : content;
    const text = await memory.afterCall(call.sessionID, named(call), call.input, metadata?.exit, parts[0]?.text ?? "");
    if (text) call.result = { ...call.result, content: [...parts, { type: "text", text }] };
  });

  // One server has this plugin once for each folder, and all of them get every event.
  const isHere = (sessionID) =>
    session.get({ sessionID }).then((found) => found.location.directory === location.directory, () => false);
  const unloading = new AbortController();
  const listening = (async () => {
    for await (const { type, data } of event.subscribe({ signal: unloading.signal })) {
      const hasStopped = /^session\.execution\.(succeeded|failed|interrupted)$/.test(type);
      if ((hasStopped || type === "session.compaction.ended") && (await isHere(data.sessionID)))
        await (hasStopped ? memory.stopped : memory.compacted)(data.sessionID);
    }
  })().catch(() => {});
  // A private server ends with its last turn, whose report must still get out.
  return () => {
    unloading.abort();
    return listening;
  };
};

export default { id: "backstory", server: version1, setup: version2 };
