"""The MCP tools over HTTP."""

from collections.abc import Callable
from typing import Any, cast

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import CallToolResult, Tool

from backstory import __version__
from backstory.daemon import relay, tools
from backstory.service.operations import Service


class Server(MCPServer):
    def __init__(self, service: Service, reach: Callable[[Request, str | None], tools.Reach]) -> None:
        """`reach` is given the request and the bank that the call names, if any."""
        super().__init__("backstory", instructions=relay.INSTRUCTIONS, version=__version__, log_level=None)
        self._service, self._reach = service, reach

    async def list_tools(self) -> list[Tool]:
        return list(map(Tool.model_validate, relay.listed()))

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult:
        assert context
        request = cast(Request, context.request_context.request)
        offered = tools.Tools(self._service, lambda bank: self._reach(request, bank))
        return CallToolResult.model_validate(await run_in_threadpool(tools.call, offered, name, arguments))
