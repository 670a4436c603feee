const TOOLS = ["bash", "powershell", "read", "write", "edit"];

export default function (pi) {
  let afterCompaction = {};
  const advice = [];
  const tell = (name, { sessionManager, cwd }, more) =>
    ask({
      hook_event_name: name,
      session_id: sessionManager.getSessionId(),
      transcript_path: sessionManager.getSessionFile(),
      cwd,
      ...more,
    });

  pi.on("before_agent_start", async ({ prompt }, where) => {
    if (prompt === undefined) return;
    const { context, notice } = await tell("Prompt", where, { prompt });
    const content = [afterCompaction.context, context].filter(Boolean).join("\n");
    afterCompaction = {};
    if (notice && where.hasUI) where.ui.notify(notice, "info");
    if (content) return { message: { customType: "backstory", content, display: false } };
  });
  pi.on("tool_call", async ({ toolName, input }, where) => {
    if (!TOOLS.includes(toolName) || toolName === "read") return;
    const { denial } = await tell("BeforeTool", where, { tool_name: toolName, tool_input: input });
    if (denial) return { block: true, reason: denial };
  });
  pi.on("tool_result", async ({ toolName, input, content, structuredContent, isError, parentToolCallId }, where) => {
    if (TOOLS.includes(toolName)) {
      const error = isError && input.command ? content.map((block) => block.text ?? "").join("") : "";
      const { context } = await tell("AfterTool", where, { tool_name: toolName, tool_input: input, error });
      if (context) advice.push({ type: "text", text: context });
    }
    // A nested result goes to a script and not to the model, so its advice waits for the script's own result.
    if (parentToolCallId || !advice.length) return;
    return { content: [...content, ...advice.splice(0)], structuredContent };
  });
  pi.on("session_compact", async (_event, where) => void (afterCompaction = await tell("Compacted", where)));
  pi.on("agent_settled", async (_event, where) => void (await tell("Stop", where)));
  pi.on("session_shutdown", async (_event, where) => void (await tell("End", where)));
}
