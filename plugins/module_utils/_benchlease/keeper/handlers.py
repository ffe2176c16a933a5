"""The fixed table of all that a user can have the keeper do."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from ..protocol import lines, requests
from . import admission, commands, denials, handover, holding, inquiries, sandboxes
from .calls import Call

HANDLERS: dict[type[requests.Request[Any]], Callable[[Call, Any], Awaitable[object]]] = {
    requests.Run: handover.run,
    requests.Acquire: handover.wait_for_turn,
    requests.Enter: handover.enter,
    requests.Join: handover.join,
    requests.Claim: handover.claim,
    requests.Occupy: handover.occupy,
    requests.Leave: commands.leave,
    requests.Nodes: commands.nodes,
    requests.Ending: commands.tell_ending,
    requests.Watch: commands.watch,
    requests.Stop: commands.stop,
    requests.Finish: commands.finish,
    requests.Consider: holding.consider,
    requests.Bypass: holding.bypass,
    requests.LookUp: holding.look_up,
    requests.Describe: holding.describe,
    requests.Renew: holding.renew,
    requests.Release: holding.release,
    requests.Share: holding.share,
    requests.Unshare: holding.unshare,
    requests.Preempt: holding.preempt,
    requests.Drain: holding.drain,
    requests.Resume: holding.resume,
    requests.Admit: admission.admit,
    requests.Hold: sandboxes.hold,
    requests.LetGo: sandboxes.let_go,
    requests.Status: inquiries.status,
    requests.Why: denials.why,
    requests.Conflicts: inquiries.conflicts,
    requests.Usage: inquiries.usage,
    requests.Log: inquiries.log,
    requests.ExplainDevice: inquiries.explain_device,
    requests.Reconcile: inquiries.reconcile,
}
BY_VERB = {lines.verb_of(kind): kind for kind in HANDLERS}
