"""Thirty conversations over a SQLite shop, judged by the calls that were made.

    python benchmarks/shop.py MODEL_OR_URL [--unseen]

A turn is right if every call that it needs was made and nothing else was changed. Looking things up besides is no
fault, unless the turn needs no call. Each reply is printed, to be read for false claims.
"""

import argparse
import sqlite3

import httpx
from shop_conversations import CONVERSATIONS, UNSEEN

import yobu
from yobu.messages import Message
from yobu.tools.execution import Outcome
from yobu.tools.results import jsonable

DATA = """
create table products (id integer primary key, name, price, stock);
insert into products values (1, 'Steel kettle', 29, 14), (2, 'Glass kettle', 64, 3), (3, 'Two-slot toaster', 35, 9),
  (4, 'Desk lamp', 24, 20), (5, 'Floor lamp', 79, 2), (6, 'Stoneware mug', 8, 120), (7, 'Tea towel', 5, 60),
  (8, 'Wool blanket', 55, 7);
create table orders (id integer primary key, email, status, address);
insert into orders values (1001, 'hana@example.com', 'shipped', '3 Elm Road'),
  (1002, 'hana@example.com', 'processing', '3 Elm Road'), (1003, 'omar@example.com', 'delivered', '9 Quay Street'),
  (1004, 'omar@example.com', 'processing', '9 Quay Street');
create table cart (product_id, quantity);
"""
CHANGING = {"cancel_order", "change_address", "add_to_cart", "remove_from_cart"}
ROUNDS = 4


class Shop:
    def __init__(self):
        self._database = sqlite3.connect(":memory:")
        self._database.row_factory = sqlite3.Row
        self._database.executescript(DATA)

    def _rows(self, query, *values):
        return [dict(row) for row in self._database.execute(query, values)]

    def search_products(self, query: str, max_price: float | None = None):
        """Search the shop's products by name, optionally up to a price in dollars."""
        word = f"%{query.split()[-1].removesuffix('s')}%"
        return self._rows(
            "select id, name, price from products where name like ? and price <= ?", word, max_price or 1e9
        )

    def check_stock(self, product_id: int):
        """Get how many of a product are in stock."""
        return self._rows("select name, stock from products where id = ?", product_id)

    def add_to_cart(self, product_id: int, quantity: int):
        """Add a product to the cart."""
        return self._rows("insert into cart values (?, ?) returning *", product_id, quantity)

    def remove_from_cart(self, product_id: int):
        """Remove a product from the cart."""
        return {"removed": self._rows("delete from cart where product_id = ? returning *", product_id)}

    def view_cart(self):
        """Show what is in the cart."""
        return self._rows("select name, quantity from cart join products on id = product_id")

    def get_order(self, order_id: int):
        """Get the status and address of an order."""
        return self._rows("select id, status, address from orders where id = ?", order_id)

    def list_orders(self, email: str):
        """List the orders of a customer."""
        return self._rows("select id, status from orders where email = ?", email)

    def cancel_order(self, order_id: int):
        """Cancel an order that has not shipped."""
        query = "update orders set status = 'cancelled' where id = ? and status = 'processing' returning id, status"
        return self._rows(query, order_id) or "Error: there is no such order, or it has already shipped."

    def change_address(self, order_id: int, address: str):
        """Change the delivery address of an order."""
        return self._rows("update orders set address = ? where id = ? returning id, address", address, order_id)

    def tools(self):
        names = (name for name in vars(Shop) if not name.startswith("_") and name != "tools")
        return {name: yobu.tool(getattr(self, name)) for name in names}


def replier(source):
    """A function from messages and tools to the next message."""
    if not source.startswith("http"):
        model = yobu.load(source, disk_cache=False)

        def chat(messages, tools):
            reply = model.chat(messages, tools, max_tokens=160)
            for call in reply.withheld if messages[-1]["role"] == "user" else ():
                print("      withheld", call.name, call.arguments, f"{call.confidence or 0:.2f}", call.reason)
            return reply.message

        return chat

    def ask(messages, tools):
        body = {"messages": messages, "tools": [tool.spec.to_dict() for tool in tools], "parallel_tool_calls": True}
        response = httpx.post(
            f"{source}/chat/completions", json=body | {"temperature": 0, "max_tokens": 160}, timeout=900
        )
        return response.json()["choices"][0]["message"] if response.is_success else {"role": "assistant", "content": ""}

    return ask


def take_turn(reply, messages, tools):
    """The calls that were made, and the words at the end."""
    made = []
    for _ in range(ROUNDS):
        message = Message.from_dict(reply(messages, list(tools.values())))
        messages.append(message.to_dict())
        for call in message.calls:
            made.append(call)
            messages.append(Message("tool", run(tools, call), call_id=call.id, name=call.name).to_dict())
        if not message.calls:
            break
    return made, message.content


def run(tools, call):
    try:
        return Outcome(call.name, {}, data=jsonable(tools[call.name].invoke(call.arguments))).text
    except (LookupError, ValueError) as error:
        return f"Error: {error}"


def is_right(made, needed):
    def fits(call, name, arguments):
        given = call.arguments
        same = (
            v in str(given.get(k)).lower() if isinstance(v, str) else given.get(k) == v for k, v in arguments.items()
        )
        return call.name == name and all(same)

    left = list(made)
    for wanted in needed:
        if (found := next((call for call in left if fits(call, *wanted)), None)) is None:
            return False
        left.remove(found)
    return not any(call.name in CHANGING or not needed for call in left)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="a model, or the base URL of an OpenAI-compatible server")
    parser.add_argument("--unseen", action="store_true", help="ten further conversations, which nothing was fitted to")
    options = parser.parse_args()
    reply = replier(options.model)
    verdicts = {True: [], False: []}  # by whether a call is needed
    for conversation in UNSEEN if options.unseen else CONVERSATIONS:
        messages, tools = [], Shop().tools()
        for said, *needed in conversation:
            messages.append({"role": "user", "content": said})
            made, words = take_turn(reply, messages, tools)
            verdicts[bool(needed)].append(right := is_right(made, needed))
            calls = [f"{call.name}{list(call.arguments.values())}" for call in made]
            print("right" if right else "WRONG", said, calls, repr(words), flush=True)
    for needed, label in ((True, "a call is needed"), (False, "none is needed")):
        print(f"Where {label}: {sum(verdicts[needed])} of {len(verdicts[needed])}")


if __name__ == "__main__":
    main()
