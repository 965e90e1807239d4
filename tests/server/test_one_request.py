"""The library and every protocol give the model the same prompt."""

import pytest
from server.serving import QUESTION

SCHEMA = {"type": "object", "properties": {"mm": {"type": "integer", "description": "Rain, in millimetres."}}}
FORMAT = {"type": "json_schema", "name": "rain", "schema": SCHEMA}
BODIES = {
    "/v1/chat/completions": {"messages": QUESTION, "response_format": {"type": "json_schema", "json_schema": FORMAT}},
    "/v1/responses": {"input": QUESTION, "text": {"format": FORMAT}},
    "/v1/messages": {"messages": QUESTION, "output_config": {"format": FORMAT}},
    "/api/chat": {"messages": QUESTION, "format": SCHEMA},
    "/api/generate": {"prompt": QUESTION[0]["content"], "format": SCHEMA},
}


@pytest.mark.parametrize("path", BODIES)
def test_an_output_schema_is_in_the_prompt(serve, path):
    served = serve('{"mm": 3}')
    served.model.extract(QUESTION, SCHEMA)
    assert served.http.post(path, json=BODIES[path]).status_code == 200
    library, protocol = served.prompts
    assert protocol == library and "Rain, in millimetres." in protocol
