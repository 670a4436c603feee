"""What each host calls its events, and so which wait for an answer. The hook reads this, so it imports nothing."""

# The hook waits for a daemon at these. At a call it does so only if a rule may deny.
BRIEFING, MEMORIES, DENIAL = "briefing", "memories", "denial"

WAITING = {
    "claude-code": {
        "SessionStart": BRIEFING,
        "SubagentStart": BRIEFING,
        "UserPromptSubmit": MEMORIES,
        "PreToolUse": DENIAL,
    },
    "codex": {"SessionStart": BRIEFING, "UserPromptSubmit": MEMORIES, "PreToolUse": DENIAL},
    "gemini": {"BeforeAgent": MEMORIES, "BeforeTool": DENIAL},
    "cursor": {"sessionStart": BRIEFING, "beforeSubmitPrompt": MEMORIES, "beforeShellExecution": DENIAL},
    "copilot": {"SessionStart": BRIEFING, "UserPromptSubmit": MEMORIES, "PreToolUse": DENIAL},
    "opencode": {"Prompt": MEMORIES, "SubagentStart": BRIEFING, "BeforeTool": DENIAL},
    "pi": {"Prompt": MEMORIES, "BeforeTool": DENIAL},
}

# Each host's command to resume a conversation, without the id that follows it.
RESUMING = {
    "claude-code": "claude --resume ",
    "codex": "codex resume ",
    "gemini": "gemini --resume ",
    "cursor": "cursor-agent --resume ",
    "copilot": "copilot --resume=",
    "opencode": "opencode --session ",
    "pi": "pi --session ",
    "antigravity": "agy --conversation ",
}
# These find a conversation by its id alone. The others need the folder where it began.
RESUMING_ANYWHERE = ("claude-code", "codex", "copilot")
