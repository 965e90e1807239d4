"""The openai client looks up two orders in parallel, on a server that wants an API key.

export OPENAI_API_KEY=choose-a-secret OPENAI_BASE_URL=http://127.0.0.1:8000/v1
yobu serve HuggingFaceTB/SmolLM2-1.7B-Instruct --api-key $OPENAI_API_KEY
python examples/orders.py
"""

import json
import os

from openai import OpenAI

DELIVERIES = {"A1001": "2031-03-14", "B2002": "2031-03-20"}
TOOL = {
    "type": "function",
    "function": {
        "name": "get_delivery_date",
        "description": "Get the delivery date of an order.",
        "parameters": {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]},
    },
}

client = OpenAI(base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1"))
messages = [{"role": "user", "content": "When will my orders A1001 and B2002 be delivered?"}]

reply = client.chat.completions.create(model="local", messages=messages, tools=[TOOL]).choices[0].message
messages.append(reply)
for call in reply.tool_calls or []:
    order_id = json.loads(call.function.arguments)["order_id"]
    delivery = DELIVERIES.get(order_id, "There is no such order.")
    print(order_id, "->", delivery)
    messages.append({"role": "tool", "tool_call_id": call.id, "content": delivery})

print(client.chat.completions.create(model="local", messages=messages, tools=[TOOL]).choices[0].message.content)
