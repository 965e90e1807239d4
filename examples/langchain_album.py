"""A Pydantic model filled through LangChain, and a tool that takes an image's URL. Needs the langchain extra.

python examples/langchain_album.py
"""

from langchain_core.tools import tool
from pydantic import BaseModel, Field

from yobu.langchain import ChatYobu


class Joke(BaseModel):
    setup: str = Field(description="The question that sets up the joke")
    punchline: str = Field(description="The answer that resolves it")


@tool
def add_to_album(image_url: str, caption: str) -> str:
    """Add an image to the photo album."""
    return f"Added {image_url} as {caption!r}."


chat = ChatYobu(model="HuggingFaceTB/SmolLM2-1.7B-Instruct")

print(repr(chat.with_structured_output(Joke).invoke("Tell me a joke about cats.")))

reply = chat.bind_tools([add_to_album]).invoke("Add https://example.com/cat.jpg to my album, with the caption Mochi.")
for call in reply.tool_calls:
    print(add_to_album.invoke(call).content)
