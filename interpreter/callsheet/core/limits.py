"""Sizes past which input is refused. Each is far above real use; docs/limits.md lists them."""

PATH_CHARS = 512
FILE_CHARS = 8_000_000
WORKSPACE_CHARS = 64_000_000
WORKSPACE_FILES = 10_000
READ_CHARS = 40_000
"""What one `workspace.read_file` call returns."""
MESSAGE_CHARS = 2_000_000
PROMPT_MESSAGES = 100_000
PROMPT_CHARS = 32_000_000
"""Of a finished prompt that a host brings."""
INPUTS_BYTES = 16_000_000
EVENT_BYTES = 128_000_000
"""The largest is a run's first, which holds its plan, history and lore."""
EVENTS_BETWEEN_CALLS = 200_000
BYTES_BETWEEN_CALLS = 512_000_000
"""What a run may journal from one model call to the next."""
CHAT_LINE_CHARS = 64_000_000
"""One message of a chat file, with its swipes and any pictures written into it."""
CARD_BYTES = 64_000_000
IMAGE_CHUNKS = 100_000
ARCHIVE_FILES = 20_000
UNPACKED_BYTES = 64_000_000
"""What is read from one archive, or from one folder of skills."""
SKILLS_AT_ONCE = 1_000
SKILL_FILES = 1_000
SKILL_HEADER_CHARS = 200_000
"""Of all the skills in one import or pack."""
SKILL_TEXT_BYTES = 1_000_000
"""A SKILL.md."""
PRESET_PROMPTS = 10_000
PACKAGE_PROFILES = 200
LOREBOOK_BYTES = 64_000_000
LOREBOOK_ENTRIES = 100_000
LORE_SECONDS = 5.0
"""For matching the keys of all a run's lorebooks."""
MACRO_DEPTH = 40
"""Macros within each other, and card fields that name each other."""
MACRO_STEPS = 100_000
MACRO_MARKS = 200_000
"""Braces, colons and backslashes in one text."""
MACRO_CHARS = 16_000_000
"""What the macros of one prompt may yield in all."""
VARIABLE_CHARS = 1_000_000
EXPRESSION_CHARS = 10_000
TEMPLATE_CHARS = 1_000_000
EXPRESSION_DEPTH = 60
"""Of operators in an expression, of tags in a template, and of values that either handles."""
EXPRESSION_STEPS = 1_000_000
"""Operations, loop passes and list items, in one evaluation or rendering."""
EXPRESSION_WORK_CHARS = 128_000_000
"""The text that one evaluation or rendering may handle in all."""
EXPRESSION_SECONDS = 5.0
TRIM_CHARS = 100
PATTERN_CHARS = 2_000
PATTERN_EXPANDED_CHARS = 100_000
PATTERN_SECONDS = 1.0
SCHEMA_VALUES = 10_000
SCHEMA_DEPTH = 40
SCHEMA_SECONDS = 5.0
REPLY_BYTES = 128_000_000
"""One model reply on the wire, where a streamed token takes some 300 bytes."""
REPLY_CALLS = 1_000
REPLY_TOKENS = 1_000_000_000
"""Of any kind, as a provider reports them for one call."""
DOCUMENT_BYTES = 2_000_000
DOCUMENT_DEPTH = 64
DOCUMENT_VALUES = 200_000
"""Keys' values and list items in one file, with each alias counted as what it stands for."""
DOCUMENT_CHARS = 8_000_000
"""The text in one file, counted in the same way."""
PACK_FILES = 5_000
PACK_BYTES = 32_000_000
"""Documents and text files together."""
PLAN_NODES = 20_000
"""With the nodes of a sub-plan counted at each place that calls it."""
PLAN_DEPTH = 40
"""Groups and sub-plans within each other."""
EXTENDS_DEPTH = 32
COMPILED_BYTES = 256_000_000
STATE_FIELD_BYTES = 1_000_000
PARALLEL_NODES = 64
"""Branches of one group under way at once. The others wait their turn."""
TEST_EARLIER_TURNS = 10_000
PREVIEW_EVENTS = 200_000
"""Of the nodes that come before one whose prompt is to be shown."""
SUMMARIES = 6
"""Of old messages, in one history. What came before them is left out."""
REQUEST_BYTES = 64_000_000
REQUEST_HEAD_BYTES = 64_000
"""The URL and headers, while more of them are still to come."""
REQUEST_DEPTH = 64
REQUEST_MARKS = 4_000_000
"""Quotes, commas and brackets in one request's JSON."""
HOST_RESULT_BYTES = 1_000_000
"""What one of the host's own tools returns, as JSON."""
MCP_MESSAGE_BYTES = 32_000_000
MCP_DEPTH = 100
MCP_LISTED = 10_000
"""Tools, resources or prompts of one server."""
MCP_PAGES = 1_000
MCP_DESCRIPTION_CHARS = 8_000
MCP_TEXT_CHARS = 20_000
"""A longer result goes into a file."""
WORKER_RUNS = 100
"""That one worker drives at once, unless it is told otherwise. The rest stay queued."""
SERVER_RUNS = 1_000
"""Under way at once. One that waits for a person does not count."""
SERVER_STREAMS = 2_000
HEALTH_SECONDS = 2
QUEUED_SPANS = 10_000
SPAN_FLUSH_SECONDS = 2

MCP_FETCHES = 200
MCP_FETCHED_CHARS = 2_000_000

STORE_PATIENCE_SECONDS = 60
