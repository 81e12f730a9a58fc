"""Runs beside an installed SDK and calls its own Box client for sdk.py: one JSON line in, one out."""

import asyncio
import base64
import inspect
import json
import logging
import os
import sys
from types import SimpleNamespace

import pydantic_core
import websockets
from langbot_plugin.box import actions, models
from langbot_plugin.box.client import ActionRPCBoxClient
from langbot_plugin.entities.io.actions.enums import CommonAction
from langbot_plugin.runtime.io.controllers.stdio.client import StdioClientController
from langbot_plugin.runtime.io.controllers.ws.client import WebSocketClientController
from langbot_plugin.runtime.io.handler import Handler


class RecordingHandler(Handler):
    sent = set()

    async def call_action(self, action, *arguments, **options):
        self.sent.add(action.value)
        return await super().call_action(action, *arguments, **options)


class Client(ActionRPCBoxClient):
    """Adds what LangBot does beside the client."""

    async def ping(self):
        return await self.handler.call_action(CommonAction.PING, {})

    async def relay(self, url, headers, messages):
        async with websockets.connect(url, subprotocols=["mcp"], additional_headers=headers) as relay:
            for message in messages:
                await relay.send(message)
            return [await relay.recv() for _ in messages]

    async def entitle(self, policy, revision, sessions, action_context):
        """LangBot's admission class acts on an entitlement, which in LangBot Cloud a closed package provides."""
        from langbot.pkg.box import admission
        from langbot.pkg.cloud.entitlements import EntitlementResolver, EntitlementSnapshot

        subject = {"instance_uuid": action_context.instance_uuid, "workspace_uuid": action_context.workspace_uuid}

        async def provide(_workspace):
            terms = {"features": {"managed_sandbox": True}, "limits": {"managed_sandbox_sessions": sessions}}
            period = {"status": "active", "not_before": 0, "expires_at": 1 << 40}
            return EntitlementSnapshot(**subject, **terms, **period, entitlement_revision=revision)

        provider = SimpleNamespace(get_workspace_entitlement=provide)
        # It has no logger, since all that the class logs is a revocation that failed.
        app = SimpleNamespace(entitlement_resolver=EntitlementResolver(action_context.instance_uuid, provider))
        controller = admission.SandboxAdmissionController(
            app, self, policy=admission.require_cloud_admission_policy(policy)
        )
        return await controller.require(
            admission.ExecutionContext(**subject, placement_generation=action_context.placement_generation)
        )

    def unsent_actions(self):
        return sorted({action.value for action in actions.LangBotToBoxAction} - RecordingHandler.sent)


def revive(value):
    if "$bytes" in value:
        return base64.b64decode(value["$bytes"])
    return getattr(models, value.pop("$model"))(**value) if "$model" in value else value


async def answer(client, context, line):
    name, arguments, options = json.loads(line, object_hook=revive)
    method = getattr(client, name)
    if context and "action_context" in inspect.signature(method).parameters:
        from langbot_plugin.entities.io.context import ActionContext

        options["action_context"] = ActionContext(**context)
    try:
        result = method(*arguments, **options)
        return {"result": await result if inspect.isawaitable(result) else result}
    except Exception as error:
        return {"error": f"{type(error).__name__} <- {error}"}


async def main(command, url, headers, context):
    async def connected(connection):
        client = Client(logging.getLogger())
        client.set_handler(RecordingHandler(connection))
        reading = asyncio.create_task(client.handler.run())
        while line := await asyncio.to_thread(sys.stdin.readline):
            print(pydantic_core.to_json(await answer(client, context, line)).decode(), flush=True)
        reading.cancel()
        await connection.close()

    async def failed(_controller, error=None):
        raise ConnectionError(url) from error

    if command:
        controller = StdioClientController(command[0], command[1:], dict(os.environ))
    else:
        controller = WebSocketClientController(url, failed, **({"additional_headers": headers} if headers else {}))
    await controller.run(connected)


asyncio.run(main(**json.loads(sys.argv[1])))
