import pytest

from callsheet.core import limits
from tests.support.model import FINISH, call, write

NOTES = "persist/notes.md"
SPEC = """
nodes:
  - id: seed
    tool: workspace.write_file
    args: {path: persist/notes.md, content: "one\\ntwo\\nTwo again\\n"}
  - {id: secret, tool: workspace.write_file, args: {path: plan/secret.md, content: two secrets}}
  - id: work
    prompt: Work.
    visibleFiles: [persist/**, output/**]
    writableFiles: [persist/**, output/**]
profileId: {run: {presentation: background}}
"""


def read(path=NOTES, **more):
    return call("workspace.read_file", path=path, **more)


def patch(old, new="2", **more):
    return call("workspace.apply_patch", path=NOTES, old_string=old, new_string=new, **more)


@pytest.fixture
def use(stage, model):
    async def use(*turns):
        run = await stage.play(SPEC, *turns, FINISH)
        assert run.status == "completed"
        run.answers = [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "tool"]
        return run

    return use


@pytest.mark.parametrize(
    "path",
    ["", "/etc/passwd", "C:/x", "output/../../x", "output\\a", "output/a\0", "etc/a", "output"],
)
async def test_invalid_paths_are_refused(use, path):
    run = await use(write(path=path) + read(path))
    assert run.tool_errors == ["workspace.invalid_path"] * 2
    assert run.files.keys() == {NOTES, "plan/secret.md"}


async def test_hidden_files_leave_no_trace(use):
    searches = call("workspace.list_files") + call("workspace.search_files", query="TWO")
    run = await use(searches + read("plan/secret.md") + read("plan/absent.md"))
    assert run.answers[0] == "persist/notes.md (18 characters)"
    assert run.answers[1] == "persist/notes.md:2: two\npersist/notes.md:3: Two again"
    assert run.answers[2].replace("secret", "absent") == run.answers[3]


async def test_unwritable_and_missing_files(use):
    run = await use(write(path="plan/a.md") + write(path="pack/a.md") + read("persist/note.md"))
    assert run.tool_errors == ["workspace.path_not_writable"] * 2 + ["workspace.file_not_found"]
    assert f"Did you mean {NOTES}?" in run.answers[2]


async def test_one_name_is_never_both_file_and_folder(use):
    run = await use(write(path=f"{NOTES}/a"), write(path="output/a/b") + write(path="output/a"))
    assert run.tool_errors == ["workspace.invalid_path"] * 2


async def test_a_file_is_read_before_it_is_edited(use):
    run = await use(patch("one") + write(path=NOTES), read(line_count=2), patch("one"))
    assert run.tool_errors == ["workspace.unread_file"] * 3
    assert run.files[NOTES].startswith("one")


async def test_ranges_add_up_to_a_whole_read(use):
    run = await use(
        read(line_count=2) + read(start_char=8), patch("one", "1") + patch("again", "!")
    )
    assert run.answers[:2] == [
        "one\ntwo\n\n[Characters 0 to 8 of 18.]",
        "Two again\n\n[Characters 8 to 18 of 18.]",
    ]
    assert (run.tool_errors, run.files[NOTES]) == ([], "1\ntwo\nTwo !\n")


async def test_appending_needs_no_read_and_makes_a_partial_one_stale(use):
    run = await use(read(max_chars=3), write("more", NOTES, mode="append") + patch("one"))
    assert run.tool_errors == ["workspace.stale_file"]
    assert run.files[NOTES].endswith("again\nmore")


async def test_a_patch_matches_exactly_once(use):
    run = await use(read(), patch("three") + patch("wo") + patch("wo", replace_all=True))
    assert run.tool_errors == ["workspace.patch_no_match", "workspace.patch_many_matches"]
    assert run.files[NOTES] == "one\nt2\nT2 again\n"


async def test_bad_ranges(use):
    run = await use(read(start_line=4) + read(start_char=18) + read(start_line=1, max_chars=2))
    assert run.tool_errors == ["workspace.invalid_range"] * 3


async def test_a_checkpoint_follows_each_change(use):
    types = (await use(read(), patch("one") + write())).types
    changes = [at for at, kind in enumerate(types) if kind.startswith("workspace_")]
    assert [types[at + 1] for at in changes] == ["checkpoint_created"] * 4


async def test_sizes_are_limited(use, monkeypatch):
    monkeypatch.setattr(limits, "FILE_CHARS", 100)
    monkeypatch.setattr(limits, "READ_CHARS", 10)
    run = await use(write("x" * 60) + write("x" * 60, mode="append") + read("output/main.md"))
    assert run.tool_errors == ["workspace.too_large"]
    assert run.answers[2] == "x" * 10 + "\n[Characters 0 to 10 of 60.]"


async def test_a_listing_and_a_search_can_be_narrowed(use):
    search = call("workspace.search_files", query="two", limit=1)
    run = await use(write("Hi.") + call("workspace.list_files", path="output") + search)
    assert run.answers[1] == "output/main.md (3 characters)"
    assert "notes.md:2: two" in run.answers[2] and "again" not in run.answers[2]


async def test_a_read_counts_only_once_its_result_has_been_seen(use):
    run = await use(read() + write("Blind.", NOTES) + patch("one"), read() + patch("one", "1"))
    assert run.tool_errors == ["workspace.unread_file"] * 2
    assert run.files[NOTES] == "1\ntwo\nTwo again\n"
