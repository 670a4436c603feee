const TOOLS = ["bash", "read", "write", "edit", "multiedit", "apply_patch"];

export const Backstory = async ({ client, directory }) => {
  const parents = new Map();
  const afterCompaction = new Map();
  const rootOf = (id) => (parents.has(id) ? rootOf(parents.get(id)) : id);
  const tell = (name, id, more) =>
    ask({ hook_event_name: name, session_id: rootOf(id), agent_id: parents.has(id) ? id : "", cwd: directory, ...more });

  return {
    config: async (config) => {
      config.mcp = { backstory: { type: "local", command: MCP }, ...config.mcp };
    },
    event: async ({ event: { type, properties } }) => {
      const id = properties?.sessionID;
      if (type.startsWith("session.") && properties.info?.parentID) parents.set(properties.info.id, properties.info.parentID);
      if (type === "session.idle") await tell("Stop", id);
      if (type === "session.compacted" && !parents.has(id)) afterCompaction.set(id, tell("Compacted", id));
    },
    "command.execute.before": async ({ command, arguments: given }, { parts }) => {
      // The text is the command's template, and must not pass for the user's words.
      for (const part of parts.filter((part) => part.type === "text"))
        part.metadata = { ...part.metadata, backstoryTyped: `/${command} ${given ?? ""}`.trim() };
    },
    "chat.message": async ({ sessionID }, { message, parts }) => {
      if (parents.has(sessionID) || !parts.length) return;
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      const earlier = await afterCompaction.get(sessionID);
      afterCompaction.delete(sessionID);
      const { context, notice } = await tell("Prompt", sessionID, { prompt: typed.map((part) => part.metadata?.backstoryTyped ?? part.text).join("\n\n") });
      const text = [earlier?.context, context].filter(Boolean).join("\n");
      // Parts are sorted by their ids.
      if (text) parts.push({ id: `${parts.at(-1).id}b`, sessionID, messageID: message.id, type: "text", text, synthetic: true });
      if (notice) client.tui.showToast({ body: { message: notice, variant: "info" } }).catch(() => {});
    },
    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      if (!TOOLS.includes(tool) || tool === "read") return;
      const { denial } = await tell("BeforeTool", sessionID, { tool_name: tool, tool_input: args });
      if (denial) throw new Error(denial);
    },
    "tool.execute.after": async ({ tool, sessionID, args }, result) => {
      if (!TOOLS.includes(tool)) return;
      const error = result.metadata?.exit ? `Exit code ${result.metadata.exit}\n${result.output}` : "";
      const { context } = await tell("AfterTool", sessionID, { tool_name: tool, tool_input: args, error });
      if (context) result.output += `\n\n${context}`;
    },
  };
};
