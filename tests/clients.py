"""The real clients, each against a mock of its model."""

import json
import subprocess

from tests import isolation
from tests.mock_model import MockModel
from tests.world import require

# Copilot CLI unpacks itself at its first start.
UNPACKED = str(isolation.REPOSITORY / ".cache" / "unpacked")
QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_AUTOUPDATER",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
)
CODEX_SETTINGS = """mcp_optional_startup_grace_ms = 20000
# Mine.
model_provider = "mock"
check_for_update_on_startup = false
analytics = {{ enabled = false }}
features = {{ daemon_auto_start = false, plugins = false, apps = false }}
model_providers.mock = {{ name = "mock", base_url = "{url}/v1", wire_api = "responses", env_key = "OPENAI_API_KEY" }}
projects."{project}" = {{ trust_level = "trusted" }}
"""
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}

OPENCODE_SETTINGS = """{"provider": {"anthropic": {"options": {"baseURL": "MOCK/v1"}}},
"model": "anthropic/claude-sonnet-4-5", "autoupdate": false, "share": "disabled",
"snapshot": false, "agent": {"title": {"disable": true}}}"""


class Clients:
    """Each method holds one conversation, and returns the first request that the model received."""

    def __init__(self, world, *programs):
        for program in programs:
            require(program)
        self.world, self.model = world, MockModel()
        settings = {
            "codex": (".codex/config.toml", CODEX_SETTINGS.format(url=self.model.url, project=world.project)),
            "gemini": (".gemini/settings.json", json.dumps(GEMINI_SETTINGS)),
            "opencode": (".config/opencode/opencode.json", OPENCODE_SETTINGS.replace("MOCK", self.model.url)),
            "pi": (".pi/agent/models.json", json.dumps({"providers": {"anthropic": {"baseUrl": self.model.url}}})),
        }
        settings["opencode2"] = settings["opencode"]
        for name, text in {settings[program] for program in programs if program in settings}:
            (world.root / name).parent.mkdir(parents=True)
            (world.root / name).write_text(text, encoding="utf-8")

    def close(self):
        self.model.close()

    def run(self, *command, cwd=None, **variables):
        environment = self.world.environment | dict.fromkeys(
            (*QUIET, "CLAUDE_CODE_ENABLE_TODO_TOOLS", "CLAUDE_CODE_ENABLE_TASKS"), "1"
        )
        environment |= dict.fromkeys(("TMPDIR", "XDG_RUNTIME_DIR", "CLAUDE_CODE_TMPDIR"), str(self.world.root))
        environment |= dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"), "dummy")
        environment |= dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), self.model.url)
        environment |= {"GEMINI_CLI_TRUST_WORKSPACE": "true", **variables}
        done = subprocess.run(
            command,
            cwd=cwd or self.world.project,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.decode()

    def request(self, place):
        body = self.model.requests[place]
        return json.dumps(body.get("messages") or body.get("input") or body["contents"])

    def claude(self, prompt, *options, **how):
        return self._converse(
            [
                "claude",
                "-p",
                prompt,
                "--permission-mode",
                "acceptEdits",
                "--allowedTools",
                "Bash,mcp__backstory,mcp__plugin_backstory_backstory",
                *options,
            ],
            **how,
        )

    def codex(self, prompt, *options, **how):
        return self._converse(
            [
                "codex",
                "exec",
                "--dangerously-bypass-hook-trust",
                "-s",
                "danger-full-access",
                "-m",
                "mock-model",
                *options,
                prompt,
            ],
            **how,
        )

    def gemini(self, prompt, **how):
        return self._converse(["gemini", "-m", "gemini-2.5-flash", "--approval-mode", "yolo", "-p", prompt], **how)

    def copilot(self, prompt, **how):
        provider = {"TYPE": "anthropic", "BASE_URL": self.model.url, "API_KEY": "dummy"}
        variables = {f"COPILOT_PROVIDER_{name}": value for name, value in provider.items()}
        variables |= {"COPILOT_OFFLINE": "true", "COPILOT_MODEL": "claude-sonnet-4", "XDG_CACHE_HOME": UNPACKED}
        return self._converse(["copilot", "-p", prompt, "--allow-all-tools"], **variables, **how)

    def opencode(self, prompt, *options, **how):
        return self._converse(["opencode", "run", *options, prompt], **self.opencode_variables(), **how)

    def opencode2(self, prompt, *options, **how):
        """Without `--standalone` it would leave a server running."""
        command = ["opencode2", "run", "--standalone", *options, prompt]
        return self._converse(command, **self.opencode_variables(), **how)

    def opencode_variables(self):
        quiet = (f"OPENCODE_DISABLE_{name}" for name in ("MODELS_FETCH", "DEFAULT_PLUGINS", "AUTOUPDATE"))
        # The mock refuses to be a proxy, so a setting that a new version ignores sends nothing out.
        mocked = ("npm_config_registry", "HTTPS_PROXY", "https_proxy")
        return dict.fromkeys(quiet, "1") | dict.fromkeys(mocked, self.model.url) | {"npm_config_offline": "true"}

    def pi(self, prompt, **how):
        command = ["pi", "--provider", "anthropic", "--model", "claude-sonnet-4-5", "-p", prompt]
        return self._converse(command, PI_OFFLINE="1", PI_TELEMETRY="0", **how)

    def _converse(self, command, replies=(), **how):
        self.model.requests, self.model.script = [], list(replies)
        self.run(*command, **how)
        return self.request(0)
