"""Which targets could meet a wish, for its user, with the hardware as it is."""

from __future__ import annotations

from ..errors import BenchleaseError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .desk import Desk
    from .taking import Wish


def _objection(desk: Desk, name: str) -> BenchleaseError | None:
    users = desk.config["targets"][name]["users"]
    if users and not (desk.caller.is_among(users) or desk.caller.is_admin(desk.config)):
        hint = "An admin can add you to the target's `users`."
        return BenchleaseError("not_allowed", f"{name} is only for {', '.join(users)}", hint)
    return desk.state.hardware.problem(name)


def refuse_unusable(desk: Desk, names: list[str]) -> None:
    for name in names:
        if objection := _objection(desk, name):
            raise objection


def _comparable(tag: str) -> str:
    """The same in any letter case, and however its accents are encoded."""
    if tag.isascii():
        return tag.lower()
    from unicodedata import normalize

    return normalize("NFC", tag).lower()


def candidates(desk: Desk, wish: Wish) -> list[str]:
    """Best first."""
    if not wish["tag"]:
        return desk.configured(wish["targets"])
    tag, count, hardware = wish["tag"], wish["count"], desk.state.hardware
    tags = {name: list(map(_comparable, target["tags"])) for name, target in desk.config["targets"].items()}
    tagged = [name for name in tags if _comparable(tag) in tags[name]]
    if len(tagged) < count:
        known = ", ".join(sorted({tag for listed in tags.values() for tag in listed})) or "none"
        message = f"this bench has {len(tagged) or 'no'} targets with the tag {tag}, and {count} were asked for"
        raise BenchleaseError("unknown_target", message, f"Its tags are: {known}.")
    usable = [name for name in tagged if not _objection(desk, name)]
    if len(usable) < count:
        refuse_unusable(desk, tagged)
    # A board that is unplugged is handed out only if there aren't enough others, busy or not.
    present = [name for name in usable if not hardware.absent(name)]
    names = present if len(present) >= count else usable
    in_use = {opener.node for opener in desk.openers(names)} if len(names) > count else set()
    return sorted(names, key=lambda name: (name not in present, not in_use.isdisjoint(hardware.guarded(name))))
