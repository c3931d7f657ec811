"""A sound chat store with both optional methods, and faulty ones that each differ in one way."""

import asyncio
from collections import Counter, defaultdict
from itertools import count
from unicodedata import normalize

from msgspec.structs import asdict, replace

from callsheet import ChatInfo, ChatMessage, SavedReply


class Sound:
    """A message is a list of swipes, of which the last is shown."""

    def __init__(self):
        self.chats, self.changes, self.saved, self.ids = defaultdict(list), Counter(), {}, count()

    def cursor(self, chat):
        return str(self.changes[chat])

    def shown(self, chat):
        return [swipes[-1] for swipes in self.chats[chat]]

    def new_id(self, chat, text):
        return f"m{next(self.ids)}"

    def keep(self, text):
        return text

    def message(self, chat, role, name, text, display=""):
        return ChatMessage(self.new_id(chat, text), role, self.keep(text), name, display=display)

    def place(self, chat, placement, message):
        messages = self.chats[chat]
        if placement == "append":
            messages.append([message])
        elif placement == "swipe":
            messages[-1].append(message)
        elif placement == "update":
            messages[-1][-1] = replace(message, id=messages[-1][-1].id)
        else:
            messages[-1] = [message]

    def write(self, chat, reply):
        display = reply.extra.get("display_text", "")
        message = self.message(chat, "assistant", reply.name, reply.text, display)
        self.place(chat, reply.placement, message)
        self.changes[chat] += 1
        self.saved[reply.commit_id] = SavedReply(self.shown(chat)[-1].id, self.cursor(chat))

    async def open(self, name):
        turns = sum(message.role == "user" for message in self.shown(name))
        return ChatInfo(name, self.cursor(name), len(self.chats[name]), turns)

    async def read(self, chat, start, stop):
        return tuple(self.shown(chat)[start:stop])

    async def add(self, chat, role, name, text):
        self.chats[chat].append([self.message(chat, role, name, text)])
        self.changes[chat] += 1

    async def save_reply(self, chat, reply):
        if reply.commit_id not in self.saved and reply.cursor == self.cursor(chat):
            self.write(chat, reply)
        return self.saved.get(reply.commit_id)

    def finds(self, query, text):
        """As loose as an index can be."""
        return True

    async def search(self, chat, query, stop, role, limit):
        said = enumerate(self.shown(chat)[:stop])
        return [at for at, message in said if self.finds(query, message.text)][::-1][:limit]

    def remove(self, messages):
        messages[-1].pop()
        if not messages[-1]:
            messages.pop()

    async def take_back(self, chat, message_id, cursor):
        if cursor != self.cursor(chat):
            return False
        self.remove(self.chats[chat])
        self.changes[chat] += 1
        return True


FAULTY = {}
"""By the fault's name: a class of store, and the rules that must each catch it."""


def fault(method, *rules):
    def register(function):
        FAULTY[function.__name__] = type(function.__name__, (Sound,), {method: function}), rules

    return register


@fault("open", "opening")
async def opening_counts_as_a_change(self, name):
    self.changes[name] += 1
    return await Sound.open(self, name)


@fault("open", "opening_at_once")
async def opening_races(self, name):
    made = vars(self).setdefault("made", {})
    if name not in made:
        await asyncio.sleep(0)
        made[name] = f"chat{next(self.ids)}"
    return await Sound.open(self, made[name])


@fault("open", "opening")
async def cursor_is_a_number(self, name):
    return replace(await Sound.open(self, name), cursor=self.changes[name])


@fault("open", "counts")
async def turns_are_half_the_length(self, name):
    return replace(await Sound.open(self, name), turns=len(self.chats[name]) // 2)


@fault("open", "counts")
async def swipes_count_as_messages(self, name):
    return replace(await Sound.open(self, name), length=sum(map(len, self.chats[name])))


@fault("open", "separate_chats")
async def names_lose_other_scripts(self, name):
    return await Sound.open(self, name.encode("ascii", "replace").decode())


@fault("cursor", "separate_chats")
def one_cursor_for_all_chats(self, chat):
    return str(self.changes.total())


@fault("cursor", "cursors", "conflicts")
def cursor_is_the_length(self, chat):
    return str(len(self.chats[chat]))


@fault("cursor", "cursors", "conflicts", "take_back_conflicts")
def cursor_is_the_last_id(self, chat):
    return "".join(message.id for message in self.shown(chat)[-1:])


@fault("add", "adding")
async def repeated_messages_are_dropped(self, chat, role, name, text):
    if text not in [message.text for message in self.shown(chat)]:
        await Sound.add(self, chat, role, name, text)


@fault("add", "adding")
async def all_that_is_added_is_the_users(self, chat, role, name, text):
    await Sound.add(self, chat, "user", name, text)


@fault("add", "cursors", "conflicts")
async def adding_keeps_the_cursor(self, chat, role, name, text):
    self.chats[chat].append([self.message(chat, role, name, text)])


@fault("add", "long_chats")
async def old_messages_are_dropped(self, chat, role, name, text):
    await Sound.add(self, chat, role, name, text)
    del self.chats[chat][:-200]


@fault("read", "ranges")
async def stop_is_included(self, chat, start, stop):
    return self.shown(chat)[start : stop + 1]


@fault("read", "ranges")
async def stop_is_a_count(self, chat, start, stop):
    return self.shown(chat)[start : start + stop]


@fault("read", "ranges")
async def stop_of_zero_is_no_limit(self, chat, start, stop):
    return self.shown(chat)[start : stop or None]


@fault("read", "ranges")
async def past_the_end_is_an_error(self, chat, start, stop):
    return [self.shown(chat)[at] for at in range(start, stop)]


@fault("read", "ranges")
async def ids_are_sorted_as_text(self, chat, start, stop):
    return sorted(self.shown(chat), key=lambda message: message.id)[start:stop]


@fault("read", "long_chats")
async def pages_are_capped(self, chat, start, stop):
    return self.shown(chat)[start:stop][:100]


@fault("read", "adding")
async def rows_are_not_messages(self, chat, start, stop):
    return [asdict(message) for message in self.shown(chat)[start:stop]]


@fault("read", "adding")
def reading_is_not_async(self, chat, start, stop):
    return self.shown(chat)[start:stop]


@fault("read", "message_ids", "append", "runs_remember")
async def ids_count_from_the_page(self, chat, start, stop):
    return [replace(m, id=str(at)) for at, m in enumerate(self.shown(chat)[start:stop])]


@fault("read", "display")
async def display_is_given_as_text(self, chat, start, stop):
    return [replace(m, text=m.display or m.text) for m in self.shown(chat)[start:stop]]


@fault("new_id", "swipe", "replace")
def ids_are_positions(self, chat, text):
    return str(len(self.chats[chat]))


@fault("new_id", "message_ids", "swipe")
def ids_come_from_the_text(self, chat, text):
    return str(hash(text))


@fault("keep", "exact_text")
def text_is_stripped(self, text):
    return text.strip()


@fault("keep", "exact_text")
def text_loses_emoji(self, text):
    return "".join(char for char in text if ord(char) < 0x10000)


@fault("keep", "exact_text")
def text_is_normalized(self, text):
    return normalize("NFC", text)


@fault("keep", "exact_text")
def text_is_cut(self, text):
    return text[:65_535]


def placing(placement, instead, *rules):
    def place(self, chat, asked, message):
        Sound.place(self, chat, instead if asked == placement else asked, message)

    place.__name__ = f"{placement}_acts_as_{instead}"
    fault("place", *rules)(place)


placing("append", "replace", "append")
placing("swipe", "append", "swipe", "counts")
placing("swipe", "update", "swipe")
placing("swipe", "replace", "take_back", "runs_take_back")
placing("update", "append", "update", "runs_remember")
placing("update", "swipe", "update", "take_back")
placing("replace", "update", "replace")
placing("replace", "swipe", "take_back")


@fault("place", "display")
def update_keeps_the_old_display(self, chat, placement, message):
    if placement == "update":
        message = replace(message, display=self.shown(chat)[-1].display)
    Sound.place(self, chat, placement, message)


@fault("save_reply", "cursors")
async def the_old_cursor_is_returned(self, chat, reply):
    saved = await Sound.save_reply(self, chat, reply)
    return saved and replace(saved, cursor=reply.cursor)


@fault("save_reply", "conflicts")
async def the_cursor_is_ignored(self, chat, reply):
    return await Sound.save_reply(self, chat, replace(reply, cursor=self.cursor(chat)))


@fault("save_reply", "conflicts")
async def a_refusal_is_remembered_as_saved(self, chat, reply):
    saved = await Sound.save_reply(self, chat, reply)
    self.saved.setdefault(reply.commit_id, SavedReply("m0", reply.cursor))
    return saved


@fault("save_reply", "repeats")
async def the_cursor_is_checked_before_the_commit(self, chat, reply):
    return await Sound.save_reply(self, chat, reply) if reply.cursor == self.cursor(chat) else None


@fault("save_reply", "late_repeats")
async def only_the_last_commit_is_remembered(self, chat, reply):
    self.saved = dict(list(self.saved.items())[-1:])
    return await Sound.save_reply(self, chat, reply)


@fault("save_reply", "late_repeats")
async def a_repeat_gets_the_latest_cursor(self, chat, reply):
    saved = await Sound.save_reply(self, chat, reply)
    return saved and replace(saved, cursor=self.cursor(chat))


@fault("save_reply", "conflicts_at_once", "repeats_at_once")
async def the_check_and_the_write_are_apart(self, chat, reply):
    if reply.commit_id not in self.saved and reply.cursor == self.cursor(chat):
        await asyncio.sleep(0)
        self.write(chat, reply)
    return self.saved.get(reply.commit_id)


@fault("save_reply", "repeats_at_once")
async def the_commit_is_looked_up_outside_the_transaction(self, chat, reply):
    if reply.commit_id not in self.saved:
        await asyncio.sleep(0)
        if reply.cursor != self.cursor(chat):
            return None
        self.write(chat, reply)
    return self.saved[reply.commit_id]


@fault("search", "search", "runs_search")
async def search_is_oldest_first(self, chat, query, stop, role, limit):
    return list(range(stop))[:limit]


@fault("search", "search")
async def search_ignores_stop(self, chat, query, stop, role, limit):
    return await Sound.search(self, chat, query, None, role, limit)


@fault("search", "search")
async def search_applies_the_role_after_the_limit(self, chat, query, stop, role, limit):
    found = await Sound.search(self, chat, query, stop, role, limit)
    return [at for at in found if role in (None, self.shown(chat)[at].role)]


@fault("search", "search_replies")
async def replies_are_not_indexed(self, chat, query, stop, role, limit):
    replies = {saved.message_id for saved in self.saved.values()}
    found = await Sound.search(self, chat, query, stop, role, limit)
    return [at for at in found if self.shown(chat)[at].id not in replies]


@fault("finds", "search")
def the_query_is_one_phrase(self, query, text):
    return query.casefold() in text.casefold()


@fault("finds", "search")
def case_is_folded_only_in_ascii(self, query, text):
    return all(word in text.encode().lower() for word in query.encode().lower().split())


@fault("remove", "take_back", "runs_take_back")
def all_swipes_are_taken_back(self, messages):
    messages.pop()


@fault("take_back", "take_back_conflicts")
async def taking_back_ignores_the_cursor(self, chat, message_id, cursor):
    is_last = self.shown(chat)[-1].id == message_id
    return is_last and await Sound.take_back(self, chat, message_id, self.cursor(chat))


@fault("take_back", "take_back")
async def taking_back_returns_nothing(self, chat, message_id, cursor):
    await Sound.take_back(self, chat, message_id, cursor)
