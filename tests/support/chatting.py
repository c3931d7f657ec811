"""A chat as a client keeps it, over OpenAI's own library."""

import openai


def client_of(served, **options):
    # The certificates that it would otherwise load take longer than most tests.
    http = openai.DefaultHttpxClient(trust_env=False, verify=False)
    return openai.OpenAI(
        base_url=f"{served.url}/v1", api_key=served.token, http_client=http, **options
    )


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


class Heard:
    """The same for a whole response and a stream."""

    def __init__(self, response):
        if isinstance(response, openai.Stream):
            chunks = list(response)
            parts = [chunk.choices[0].delta for chunk in chunks if chunk.choices]
            response = chunks[-1]
        else:
            parts = [response.choices[0].message]
        self.run_id, self.usage = response.id, response.usage
        self.reply = "".join(part.content or "" for part in parts)
        self.progress = "".join(getattr(part, "reasoning_content", "") for part in parts)


def ask(client, plan, messages=({"role": "user", "content": "Hello."},), **options):
    return Heard(client.chat.completions.create(model=plan, messages=messages, **options))
