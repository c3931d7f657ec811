"""Give a run's preset to the profiles that name none of their own."""

from os import PathLike
from pathlib import Path

from callsheet.compiler.graph import CompiledPlan, Profile
from callsheet.compiler.resolver import Resolved, Resolver
from callsheet.compiler.rules import diagnose
from callsheet.core import limits
from callsheet.core.records import JsonObject
from callsheet.core.tools import Catalogue
from callsheet.host.authoring.importing import json_object
from callsheet.spec.diagnostics import SpecError, has_errors, in_order
from callsheet.spec.library import Document
from callsheet.spec.loader import file_error, read_bytes, read_source
from callsheet.spec.located import Located, Source
from callsheet.spec.packs import YAML_SUFFIXES, Pack
from callsheet.tavern.presets import PresetFile, read_preset

_HOLDER = "--preset"


def with_preset(plan: CompiledPlan, path: str | PathLike[str], tools: Catalogue) -> CompiledPlan:
    """Raises `SpecError` or `UsageError` if the file is faulty, or the plan would be with it."""
    resolved = resolve_preset(Path(path), tools)
    given = resolved.graph.profile
    served = {each.id: _served(each, given) for each in _open_to_a_preset(plan)}
    # The summarizer that its frame may need. One of the plan's by the same id comes first.
    profiles = {id: each for id, each in resolved.graph.profiles.items() if each is not given}
    graph = plan.with_parts(profiles=profiles | plan.profiles | served)
    holder = resolved.positions["profiles"][_HOLDER]
    positions = holder.holding({"profiles": dict.fromkeys(served, holder)})
    found = diagnose(graph, tools, positions)
    # Its frame is held to its own prompts, which the plan's frames are not.
    found += (
        each
        for each in diagnose(resolved.graph, tools, resolved.positions)
        if each.code == "unknown-id"
    )
    if has_errors(found):
        raise SpecError(in_order(found))
    return graph


def preset_warnings(plan: CompiledPlan, path: str | PathLike[str]) -> tuple[str, ...]:
    if not _open_to_a_preset(plan):
        return ("Every profile of the plan names its own preset, so this one is not used.",)
    return () if _is_yaml(Path(path)) else _from_json(Path(path)).unsupported


def _open_to_a_preset(plan: CompiledPlan) -> list[Profile]:
    summarizers = {each.summarizer for each in plan.profiles.values()}
    summarizers -= {node.profile_id for node in plan.model_nodes}
    return [p for p in plan.profiles.values() if not p.names_preset and p.id not in summarizers]


def _served(profile: Profile, given: Profile) -> Profile:
    parts: dict[str, object] = {"sampling": given.sampling, "prompts": given.prompts}
    if not profile.names_frame:
        parts |= {"frame": given.frame, "summarizer": profile.summarizer or given.summarizer}
    return profile.model_copy(update=parts)


def resolve_preset(path: Path, tools: Catalogue) -> Resolved:
    """The graph of a profile that has the preset and its frame, and nothing else."""
    pack = Pack()
    if _is_yaml(path):
        keys = _named_in(path, pack)
    else:
        read = _from_json(path)
        keys = {"preset": read.preset, "context": read.frame}
    body = Located(None, Source(str(path))).holding(keys)
    resolved = Resolver(pack, tools).resolve(Document("Profile", _HOLDER, body))
    if has_errors(pack.library.found):
        raise SpecError(in_order(pack.library.found))
    return resolved


def _named_in(path: Path, pack: Pack) -> JsonObject:
    # It may be SillyTavern's file under another name, with a password in it.
    pack.library.add(read_source(path, secret=True))
    presets = [each.id for each in pack.library if each.kind == "Preset"]
    frames = [each.id for each in pack.library if each.kind == "ContextFrame"]
    if pack.library.is_whole and (len(presets) != 1 or len(frames) > 1):
        message = "A preset file holds one Preset, and at most one ContextFrame."
        raise file_error(path, "nothing-to-run", message, "`callsheet import` writes such a file.")
    return {key: ids[0] for key, ids in (("preset", presets), ("context", frames)) if ids}


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in YAML_SUFFIXES


def _from_json(path: Path) -> PresetFile:
    return read_preset(json_object(read_bytes(path, limits.CARD_BYTES), str(path)), str(path))
